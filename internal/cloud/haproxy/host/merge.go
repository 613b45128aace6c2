package host

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/cloud/haproxy/socket"
)

// merged is a configuration with servers in it.
type merged struct {
	text string
	// states has the files of server states that it names.
	states   map[string]string
	warnings []string
}

// mergeInto joins the files, and writes each backend's servers at the end of its section. There they leave the
// numbers of the user's servers as they are, which hashes and stick tables go by.
func mergeInto(files []configFile, servers saved, dir string) merged {
	out := merged{states: map[string]string{}}
	sections := sectionsOf(files)
	var bound []*section
	additions := map[*line]string{}
	for _, backend := range servers.Backends {
		// Under conditions, a backend can have several sections.
		own := slices.DeleteFunc(slices.Clone(sections), func(s *section) bool {
			return !s.isBackend() || s.name() != backend.Name
		})
		if len(own) == 0 {
			out.warnings = append(out.warnings,
				"the configuration no longer has backend "+backend.Name+", so its servers are left out")
		}
		for _, s := range own {
			bound, additions[s.last] = append(bound, s), backend.lines()
			if states := backend.stateFile(s, sections); states != "" {
				name := backend.Name + stateSuffix
				out.states[name] = states
				additions[s.last] += "    load-server-state-from-file local\n" +
					"    server-state-file-name '" + filepath.Join(dir, name) + "'\n"
			}
		}
	}
	if len(bound) > 0 && !confineDefaultServers(sections, bound) {
		out.warnings = append(out.warnings, "an `.if` decides which default-server applies, so Hawser's servers "+
			"get its options too; write those on your own servers' lines")
	}

	out.text = "# Written by `hawser haproxy` before each start and reload. Edit the files that are named below.\n"
	for _, file := range files {
		out.text += file.copyWith(additions)
	}
	out.text += servers.variables()
	return out
}

// copyWith returns the file's text, with additions after some of its lines.
func (f configFile) copyWith(additions map[*line]string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n# From %q\n", f.path)
	for _, l := range f.lines {
		text.WriteString(f.withOwnPaths(l) + "\n" + additions[l])
	}
	if slices.ContainsFunc(f.lines, func(l *line) bool { return l.is("default-path") }) {
		text.WriteString("global\n    default-path current\n") // It holds for one file.
	}
	return text.String()
}

// withOwnPaths rewrites a default-path line, so that it means in the copy what it means in the user's file.
func (f configFile) withOwnPaths(l *line) string {
	switch {
	case l.is("default-path") && l.value(1) == "config":
		return "    default-path origin '" + filepath.Dir(f.path) + "'"
	case l.is("default-path") && l.value(1) == "parent":
		return "    default-path origin '" + filepath.Dir(filepath.Dir(f.path)) + "'"
	}
	return l.text
}

func (s saved) variables() string {
	var text strings.Builder
	set := func(variable, value string) {
		fmt.Fprintf(&text, "    set-var %s\n", socket.Assignment(variable, value))
	}
	text.WriteString("\n# What Hawser reads back\nglobal\n")
	set(socket.SetUpVariable, "yes")
	for _, backend := range s.Backends {
		for _, owner := range slices.Sorted(maps.Keys(backend.Options)) {
			set(owner.OptionsVariable(backend.Name), backend.Options[owner])
		}
	}
	return text.String()
}

func (b savedBackend) lines() string {
	var text strings.Builder
	text.WriteString("    # Hawser's servers\n")
	for _, s := range b.Servers {
		fmt.Fprintf(&text, "    server %s %s ", s.Owner.ServerName(s.Address), s.Address)
		if s.ID != 0 {
			fmt.Fprintf(&text, "id %d ", s.ID)
		}
		// `enabled` and `no-backup` undo the worst of a default-server that could not be confined.
		fmt.Fprintf(&text, "enabled no-backup weight %d %s\n", s.Weight, b.Options[s.Owner])
	}
	return text.String()
}
