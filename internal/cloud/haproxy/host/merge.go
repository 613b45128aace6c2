package host

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/cloud/haproxy/socket"
)

// configFile is one of the user's.
type configFile struct{ path, text string }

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
			files = append(files, configFile{path, string(text)})
		}
	}
	return files, nil
}

// merged is a configuration with servers in it.
type merged struct {
	text string
	// states has the files of server states that it names.
	states map[string]string
	// dropped are the saved backends that it lacks.
	dropped []string
}

const stateSuffix = ".state"

// mergeInto joins the files, and writes each backend's servers at the end of its section. There they leave the
// numbers of the user's servers as they are, which hashes and stick tables go by.
func mergeInto(files []configFile, servers saved, dir string) merged {
	out := merged{states: map[string]string{}}
	keepsStates := slices.ContainsFunc(files, func(f configFile) bool {
		return strings.Contains(f.text, "load-server-state-from-file")
	})
	additions, placed := map[string]string{}, map[string]bool{}
	for _, backend := range servers.Backends {
		additions[backend.Name] = backend.lines(dir)
		if len(backend.States) > 0 {
			out.states[backend.Name+stateSuffix] = backend.stateFile(keepsStates)
		}
	}

	var text strings.Builder
	text.WriteString(
		"# Written by `hawser haproxy` before each start and reload. Edit the files that are named below.\n",
	)
	for _, file := range files {
		fmt.Fprintf(&text, "\n# From %q\n", file.path)
		lines := strings.Split(file.text, "\n")
		ends, movesPath := backendEnds(lines), false
		for at, line := range lines {
			if origin, sets := pathOrigin(line, file.path); sets {
				line, movesPath = origin, true
			}
			text.WriteString(line + "\n")
			if backend, isEnd := ends[at]; isEnd {
				text.WriteString(additions[backend])
				placed[backend] = true
			}
		}
		if movesPath {
			text.WriteString("global\n    default-path current\n") // It holds for one file.
		}
	}
	text.WriteString("\n# What Hawser reads back\nglobal\n")
	fmt.Fprintf(&text, "    set-var %s\n", socket.Assignment(socket.SetUpVariable, "yes"))
	for _, backend := range servers.Backends {
		if !placed[backend.Name] {
			out.dropped = append(out.dropped, backend.Name)
		}
		for _, owner := range slices.Sorted(maps.Keys(backend.Options)) {
			fmt.Fprintf(
				&text,
				"    set-var %s\n",
				socket.Assignment(owner.OptionsVariable(backend.Name), backend.Options[owner]),
			)
		}
	}
	out.text = text.String()
	return out
}

func (b savedBackend) lines(dir string) string {
	var text strings.Builder
	text.WriteString("    # Hawser's servers\n")
	if len(b.States) > 0 {
		text.WriteString("    load-server-state-from-file local\n")
		fmt.Fprintf(&text, "    server-state-file-name '%s'\n", filepath.Join(dir, b.Name+stateSuffix))
	}
	for _, s := range b.Servers {
		// `enabled` and `no-backup` undo a default-server, which a server that was added at run time did not get.
		fmt.Fprintf(&text, "    server %s %s enabled no-backup weight %d %s\n",
			s.Owner.ServerName(s.Address), s.Address, s.Weight, b.Options[s.Owner])
	}
	return text.String()
}

// stateFile has the user's servers too if they keep states themselves, since it takes the place of their file.
func (b savedBackend) stateFile(withOthers bool) string {
	lines := append([]string{socket.StateVersion}, b.States...)
	if withOthers {
		lines = append(lines, b.OtherStates...)
	}
	return strings.Join(lines, "\n") + "\n"
}

// sections are the words that begin one, up to HAProxy 3.4.
var sections = strings.Fields(`global defaults frontend backend listen peers resolvers userlist mailers program
	http-errors ring cache fcgi-app log-forward crt-store traces acme log-profile namespace_list healthcheck`)

func words(line string) []string {
	line, _, _ = strings.Cut(line, "#")
	return strings.Fields(line)
}

// backendEnds returns the name of each backend, by the number of its section's last line. That line is under the
// same conditions as its first.
func backendEnds(lines []string) map[int]string {
	ends := map[int]string{}
	// backend is empty in any other section. depth counts the conditions that were opened since it began.
	backend, last, depth := "", 0, 0
	finish := func() {
		if backend != "" {
			ends[last] = backend
		}
		backend, depth = "", 0
	}
	for at, line := range lines {
		switch word := words(line); {
		case len(word) == 0:
			continue
		case slices.Contains(sections, word[0]):
			finish()
			if (word[0] == "backend" || word[0] == "listen") && len(word) > 1 {
				backend = os.ExpandEnv(strings.Trim(word[1], `"'`))
			}
		case word[0] == ".if":
			depth++
		case word[0] == ".endif" && depth > 0:
			depth--
		case depth == 0 && slices.Contains([]string{".endif", ".else", ".elif"}, word[0]):
			finish()
		}
		if depth == 0 {
			last = at
		}
	}
	finish()
	return ends
}

// pathOrigin rewrites a default-path line, so that it means in the copy what it means in the user's file.
func pathOrigin(line, path string) (_ string, sets bool) {
	word := words(line)
	if len(word) < 2 || word[0] != "default-path" {
		return line, false
	}
	switch word[1] {
	case "config":
		line = "    default-path origin '" + filepath.Dir(path) + "'"
	case "parent":
		line = "    default-path origin '" + filepath.Dir(filepath.Dir(path)) + "'"
	}
	return line, true
}
