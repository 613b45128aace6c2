package host

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// This file reads the user's configuration, only as far as is needed to find its sections.

// configFile is one of the user's.
type configFile struct {
	path  string
	lines []*line
}

// line is one of a configFile.
type line struct {
	// text is what the copy gets in its place.
	text string
	// words are as the user wrote them, with their quotes and without the comment.
	words []string
	// inDoubt means that an `.if` decides whether it is part of its section.
	inDoubt bool
}

// wordOrComment follows HAProxy's quoting, in which a space or a # can be part of a word.
var wordOrComment = regexp.MustCompile(`(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|[^\s#])+|#.*`)

func newLine(text string) *line {
	isComment := func(word string) bool { return word[0] == '#' }
	return &line{text: text, words: slices.DeleteFunc(wordOrComment.FindAllString(text, -1), isComment)}
}

// is reports whether the line begins with one of these keywords.
func (l *line) is(keywords ...string) bool {
	return len(l.words) > 0 && slices.Contains(keywords, l.words[0])
}

// value returns what a word stands for, or "" if the line is shorter.
func (l *line) value(at int) string {
	if at >= len(l.words) {
		return ""
	}
	return os.ExpandEnv(strings.Trim(l.words[at], `"'`))
}

// readConfigs reads a folder as HAProxy does: its files that end in .cfg and are not hidden, by name.
func readConfigs(paths []string) (files []configFile, _ error) {
	for _, path := range paths {
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		found := []string{path}
		if entries, err := os.ReadDir(path); err == nil {
			found = nil
			for _, entry := range entries {
				if name := entry.Name(); strings.HasSuffix(name, ".cfg") && name[0] != '.' && !entry.IsDir() {
					found = append(found, filepath.Join(path, name))
				}
			}
		}
		for _, path := range found {
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			file := configFile{path: path}
			for text := range strings.SplitSeq(string(text), "\n") {
				file.lines = append(file.lines, newLine(text))
			}
			files = append(files, file)
		}
	}
	return files, nil
}

// section is a line such as `backend web`, and those that follow it.
type section struct {
	header *line
	lines  []*line
	// last is its last line that is under the same conditions as its header.
	last *line
	// conditional means that its header is under an `.if`.
	conditional bool
	// defaults is the section that it inherits from, or nil.
	defaults *section
}

// sectionKeywords are the words that begin one, up to HAProxy 3.4.
var sectionKeywords = strings.Fields(`global defaults frontend backend listen peers resolvers userlist mailers program
	http-errors ring cache fcgi-app log-forward crt-store traces acme log-profile namespace_list healthcheck`)

func (s *section) isBackend() bool { return s.header.is("backend", "listen") }

func (s *section) name() string { return s.header.value(1) }

// settings returns the lines with a keyword that apply to the section, the inherited ones first.
func (s *section) settings(keyword string) []*line {
	if s == nil {
		return nil
	}
	found := s.defaults.settings(keyword)
	for _, l := range s.lines {
		if l.is(keyword) {
			found = append(found, l)
		}
	}
	return found
}

func sectionsOf(files []configFile) (all []*section) {
	for _, file := range files {
		all = append(all, file.sections()...)
	}
	// A section inherits from the defaults that it names after `from`, and a proxy otherwise from the latest.
	var latest *section
	named := map[string]*section{}
	for _, s := range all {
		if from := slices.Index(s.header.words, "from"); from > 0 && from == len(s.header.words)-2 {
			s.defaults = named[s.header.value(from+1)]
		} else if s.isBackend() {
			s.defaults = latest
		}
		if s.header.is("defaults") {
			latest, named[s.name()] = s, s
		}
	}
	return all
}

func (f configFile) sections() (all []*section) {
	// depth counts the conditions that are open, and headerDepth those that were at the latest header.
	depth, headerDepth := 0, 0
	// outlived means that the header's own condition has ended, so that what follows may be another section's.
	outlived := false
	for _, l := range f.lines {
		switch {
		case l.is(sectionKeywords...):
			all = append(all, &section{header: l, conditional: depth > 0})
			headerDepth, outlived = depth, false
		case l.is(".if"):
			depth++
		case l.is(".elif", ".else", ".endif"):
			outlived = outlived || depth == headerDepth
			if l.is(".endif") {
				depth--
			}
		}
		if len(all) == 0 || len(l.words) == 0 {
			continue
		}
		s := all[len(all)-1]
		s.lines = append(s.lines, l)
		if l.inDoubt = outlived || depth != headerDepth; !l.inDoubt {
			s.last = l
		}
	}
	return all
}
