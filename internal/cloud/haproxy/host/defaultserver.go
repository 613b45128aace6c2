package host

import (
	"slices"
	"strings"
)

// HAProxy gives no default-server to a server that is added at run time, but would to the same server in the copy.
// A reload would then turn on, say, the `ssl` that is meant for the user's machines. Many options cannot be undone,
// so this file keeps them from applying at all.

const defaultServer = "default-server"

// confineDefaultServers leaves the bound backends with no default-server, and the user's servers with the options
// that they had. It changes nothing, and returns false, if it would have to know how an `.if` comes out.
func confineDefaultServers(sections, bound []*section) bool {
	if !slices.ContainsFunc(sections, func(s *section) bool { return mustMove(s, bound) && s.hasDefaultServer() }) {
		return true
	}
	if slices.ContainsFunc(sections, func(s *section) bool { return s.hidesDefaultServers(bound) }) {
		return false
	}
	for _, s := range sections {
		inherited := s.defaults.settings(defaultServer)
		if mustMove(s, bound) {
			s.moveDefaultServers(inherited)
		} else if s.isBackend() {
			for _, l := range inherited {
				s.header.text += "\n" + indented(l.words)
			}
		}
	}
	return true
}

// mustMove reports whether a default-server in the section could reach one of Hawser's servers.
func mustMove(s *section, bound []*section) bool {
	return s.header.is("defaults") || slices.Contains(bound, s)
}

func (s *section) hasDefaultServer() bool { return len(s.settings(defaultServer)) > 0 }

// hidesDefaultServers reports whether a condition in the section decides which default-server a server gets.
func (s *section) hidesDefaultServers(bound []*section) bool {
	if s.conditional && s.header.is("defaults") {
		return true
	}
	// Past the end of a conditional section, a line may belong to the one before it.
	afterLast := s.lines[slices.Index(s.lines, s.last)+1:]
	if slices.ContainsFunc(afterLast, func(l *line) bool { return l.is(defaultServer, "server", "server-template") }) {
		return true
	}
	return mustMove(s, bound) &&
		slices.ContainsFunc(s.lines, func(l *line) bool { return l.inDoubt && l.is(defaultServer) })
}

// wordsBeforeOptions counts a line's keyword, names and address.
var wordsBeforeOptions = map[string]int{"server": 3, "server-template": 4}

// moveDefaultServers writes the options into each server's line, before its own, which so still win.
func (s *section) moveDefaultServers(inherited []*line) {
	var options []string
	for _, l := range inherited {
		options = append(options, l.words[1:]...)
	}
	for _, l := range s.lines {
		if l.is(defaultServer) {
			options = append(options, l.words[1:]...)
			l.text = "    # Moved to your own servers: " + strings.Join(l.words, " ")
		} else if at, isServer := wordsBeforeOptions[l.words[0]]; isServer && at <= len(l.words) {
			l.text = indented(slices.Concat(l.words[:at], options, l.words[at:]))
		}
	}
}

func indented(words []string) string { return "    " + strings.Join(words, " ") }
