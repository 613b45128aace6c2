package host

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/cloud/haproxy/socket"
)

// HAProxy starts each server of its configuration as up, unless a file of states says otherwise. A backend has one
// such file, so where the copy needs its own, that takes the place of the user's.

const stateSuffix = ".state"

// stateFile returns the file that the copy has to load for one of the backend's sections, or "" if it needs none.
func (b savedBackend) stateFile(s *section, all []*section) string {
	lines := b.States
	switch kept := lastValue(s.settings("load-server-state-from-file")); {
	case kept == "" || kept == "none":
	case len(lines) > 0:
		lines = slices.Concat(lines, b.OtherStates)
	default:
		// All of Hawser's servers are up. But the user's file may be older than that, and take one out.
		others, takesOut := readStates(usersStatePath(s, all, kept), b.Name)
		if takesOut {
			return formatStates(others)
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return formatStates(lines)
}

func formatStates(lines []string) string {
	return strings.Join(append([]string{socket.StateVersion}, lines...), "\n") + "\n"
}

// usersStatePath finds the user's file as HAProxy does. kept is global or local.
func usersStatePath(backend *section, all []*section, kept string) string {
	global := func(keyword string) (value string) {
		for _, s := range all {
			if s.header.is("global") {
				value = cmp.Or(lastValue(s.settings(keyword)), value)
			}
		}
		return value
	}
	path := global("server-state-file")
	if kept == "local" {
		path = lastValue(backend.settings("server-state-file-name"))
		if path == "" || path == "use-backend-name" {
			path = backend.name()
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(global("server-state-base"), path)
}

// readStates returns a file's lines about the user's servers, and whether it has one of Hawser's out of service.
func readStates(path, backend string) (others []string, takesOut bool) {
	// HAProxy, too, goes on without a file that it cannot read.
	text, _ := os.ReadFile(path)
	servers, _ := socket.ParseServers(string(text))
	for _, server := range servers {
		switch {
		case server.Backend != backend:
		case server.Owner() == "":
			others = append(others, server.Line)
		case !server.InService():
			takesOut = true
		}
	}
	return others, takesOut
}

func lastValue(settings []*line) string {
	if len(settings) == 0 {
		return ""
	}
	return settings[len(settings)-1].value(1)
}
