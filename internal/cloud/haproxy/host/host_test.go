package host_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"hawser.dev/hawser/internal/cloud/haproxy/socket"
	"hawser.dev/hawser/test/edge"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// restartWith restarts an HAProxy from a file of saved servers, and returns the warnings.
func restartWith(t *testing.T, h *edge.HAProxy, saved []byte) (warnings string) {
	t.Helper()
	h.Kill()
	h.Warn = func(message string) { warnings += message }
	must(t, os.WriteFile(filepath.Join(h.Dir, "servers.json"), saved, 0o600))
	must(t, h.Start(t.Context()))
	return warnings
}

// withSample returns an HAProxy that has started from the released sample.
func withSample(t *testing.T, sections string) *edge.HAProxy {
	t.Parallel()
	h := edge.Run(t, edge.Options{SetUp: true, Sections: sections})
	if warnings := restartWith(t, h, read(t, "testdata/format-1.json")); warnings != "" {
		t.Error(warnings)
	}
	return h
}

// sample is what it has of Hawser's: address, status and weight.
const sample = "127.0.1.1:1 DRAIN 3, [::1]:1 DOWN 1"

func expect(t *testing.T, h *edge.HAProxy, want string) {
	t.Helper()
	servers, err := edge.Servers(t.Context(), h.Socket, "")
	must(t, err)
	var got []string
	for _, s := range servers {
		status, _, _ := strings.Cut(s.Status, " ")
		got = append(got, strings.TrimPrefix(s.Backend+" "+s.Address+" "+status+" "+s.Weight, "web "))
	}
	if got := strings.Join(got, ", "); got != want {
		t.Errorf("it has %q, want %q\n%s", got, want, h.Log())
	}
}

func TestServersGoIntoTheirSectionHoweverTheFileIsWritten(t *testing.T) {
	for name, sections := range map[string]string{
		"plain":                "backend web\n  balance leastconn\nbackend other",
		"listen":               "backend other\nlisten web\n  bind abns@hawser-test-" + strconv.Itoa(os.Getpid()),
		"CRLF":                 "backend web\r\n  balance leastconn\r\n\r\nbackend other\r\n",
		"indented, commented":  "\t backend  \"web\" # backend other\n# backend other\nbackend web2",
		"a variable":           "backend \"${HAWSER_TEST_UNSET}web\"",
		"a condition after it": "backend web\n.if 0\nbackend other\n.endif",
		"a condition in it":    "backend web\n.if 0\n  balance source\n.endif\nbackend other",
		"under a condition":    ".if 0\nbackend web\n  balance source\n.else\nbackend web\n.endif",
		"disabled by default":  "backend web\n  default-server disabled backup",
	} {
		t.Run(name, func(t *testing.T) {
			h := withSample(t, sections)
			expect(t, h, sample)
			before := read(t, h.Configs[0])
			for range 2 {
				must(t, h.Reload(t.Context()))
				expect(t, h, sample)
			}
			must(t, h.BeforeReload(t.Context()))
			if !bytes.Equal(before, read(t, h.Configs[0])) {
				t.Error("the user's file has changed")
			}
		})
	}
}

func TestTheUsersServersKeepAStateOnlyIfTheUserKeepsStates(t *testing.T) {
	const machine = "backend web\n  server machine 127.0.9.9:1\n"
	t.Run("without", func(t *testing.T) { expect(t, withSample(t, machine), "127.0.9.9:1 no 1, "+sample) })
	t.Run("with", func(t *testing.T) {
		expect(t, withSample(t, machine+"  load-server-state-from-file global"), "127.0.9.9:1 MAINT 1, "+sample)
	})
}

func TestOnlyTheBackendsOwnSettingKeepsTheUsersStates(t *testing.T) {
	const machine = "backend web\n  server machine 127.0.9.9:1\n"
	const keep = "  load-server-state-from-file global\n"
	for name, c := range map[string]struct{ sections, status string }{
		"a comment":       {machine + "#" + keep, "no"},
		"another backend": {machine + "backend other\n" + keep, "no"},
		"turned off":      {"defaults\n" + keep + machine + "  load-server-state-from-file none", "no"},
		"its defaults":    {"defaults\n" + keep + machine, "MAINT"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, withSample(t, c.sections), "127.0.9.9:1 "+c.status+" 1, "+sample) })
	}
}

func TestTheUsersOldStateFileTakesNoneOfHawsersServersOut(t *testing.T) {
	const states = `1
3 web 1 machine 127.0.9.9 0 1 1 1 1 1 0 2 0 0 0 0 - 1 - 0 0 - - 0
3 web 2 hawser_16477688_127.0.1.1_1 127.0.1.1 0 1 0 1 1 6 3 0 14 0 0 0 - 1 - 0 0 - - 0
`
	const allUp = `{"backends": [{"name": "web", "options": {"16477688": "inter 1h"},
		"servers": [{"owner": "16477688", "address": "127.0.1.1:1", "weight": 1}]}]}`
	for name, settings := range map[string]string{
		"global": "global\n  server-state-file DIR/web\nbackend web\n  load-server-state-from-file global",
		"local":  "global\n  server-state-base DIR\nbackend web\n  load-server-state-from-file local",
		"named":  "backend web\n  load-server-state-from-file local\n  server-state-file-name DIR/web",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, "web"), []byte(states), 0o600))
			sections := strings.ReplaceAll(settings, "DIR", dir) + "\n  server machine 127.0.9.9:1"
			h := edge.Run(t, edge.Options{SetUp: true, Sections: sections})
			restartWith(t, h, []byte(allUp))
			expect(t, h, "127.0.9.9:1 MAINT 1, 127.0.1.1:1 no 1")
		})
	}
}

func TestTheUsersServersKeepTheirDefaultServer(t *testing.T) {
	h := withSample(t, `defaults base
  default-server weight 5
defaults from base
backend before
  server a 127.0.9.1:1
backend web
  server b 127.0.9.2:1 # weight 1
  default-server weight '6' # weight 1
  server-template c 1 127.0.9.3:1
  default-server disabled
  server "d" 127.0.9.4:1 weight 7
defaults
backend plain
  server e 127.0.9.5:1
backend after from base
  server f 127.0.9.6:1
  default-server weight 8
  server g 127.0.9.7:1`)
	expect(t, h, "before 127.0.9.1:1 no 5, 127.0.9.2:1 no 5, 127.0.9.3:1 no 6, 127.0.9.4:1 MAINT 7, "+sample+
		", plain 127.0.9.5:1 no 1, after 127.0.9.6:1 no 5, after 127.0.9.7:1 no 8")
}

func TestADefaultServerUnderAConditionStaysAndIsNamed(t *testing.T) {
	t.Parallel()
	const server = "  server a 127.0.9.1:1"
	for _, sections := range []string{
		"backend web\n.if 0\n  default-server weight 4\n.else\n  default-server weight 5\n.endif\n" + server,
		"defaults\n  default-server weight 5\n.if 0\ndefaults\n.endif\nbackend web\n" + server,
		".if 1\nbackend web\n  default-server weight 5\n.endif\n" + server,
	} {
		h := edge.Run(t, edge.Options{SetUp: true, Sections: sections})
		if warnings := restartWith(t, h, read(t, "testdata/format-1.json")); !strings.Contains(warnings, "`.if`") {
			t.Errorf("%q: it warns: %s", sections, warnings)
		}
		servers, err := edge.Servers(t.Context(), h.Socket, "web")
		must(t, err)
		if !slices.ContainsFunc(servers, func(s edge.Server) bool { return s.Name == "a" && s.Weight == "5" }) {
			t.Errorf("%q: it has %v", sections, servers)
		}
	}
}

func TestABackendThatIsMissingForAWhileGetsItsServersBack(t *testing.T) {
	h := withSample(t, "backend web")
	reloadWith := func(sections string) {
		h.Sections = sections
		must(t, h.Reload(t.Context()))
		must(t, h.Save(t.Context()))
	}
	reloadWith("backend wbe")
	reloadWith("backend web")
	expect(t, h, sample)

	t.Log("after a long time, their addresses may be others'")
	reloadWith("backend wbe")
	path := filepath.Join(h.Dir, "servers.json")
	longAgo := regexp.MustCompile(`"missingSince": "\d{4}`).ReplaceAll(read(t, path), []byte(`"missingSince": "2001`))
	must(t, os.WriteFile(path, longAgo, 0o600))
	reloadWith("backend web")
	expect(t, h, "")
}

func TestOneBackendsBadOptionsCostNoOtherItsServersAtAStart(t *testing.T) {
	h := withSample(t, "backend api\nbackend web\nbackend www")
	broken := func(name string) string {
		return `{"name": "` + name + `", "options": {"16477688": "check ssl ca-file /nonexistent"},
			"servers": [{"owner": "16477688", "address": "127.0.9.1:1", "weight": 1}]},`
	}
	const list = `"backends": [`
	saved := strings.Replace(string(read(t, "testdata/format-1.json")), list, list+broken("api")+broken("www"), 1)
	warnings := restartWith(t, h, []byte(saved))
	if !strings.Contains(warnings, "backend api") || !strings.Contains(warnings, "backend www") {
		t.Errorf("it warns: %s", warnings)
	}
	expect(t, h, sample)
}

func TestAFolderOfFilesAndTheirRelativePathsWork(t *testing.T) {
	h := withSample(t, "backend web")
	dir := t.TempDir()
	for name, text := range map[string]string{
		"10-global.cfg": "global\n  default-path config\nbackend api\n  http-request deny if { src -f denied.txt }",
		"denied.txt":    "192.0.2.1\n",
		".hidden.cfg":   "nonsense", "20-old.cfg.bak": "nonsense",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	h.Configs = append(h.Configs, dir)
	must(t, h.Reload(t.Context()))
	expect(t, h, sample)
	if backends, _ := edge.Ask(t.Context(), h.Socket, "show backend"); !strings.Contains(backends, "api") {
		t.Errorf("it has %q", backends)
	}
}

func TestAReloadThatWouldLoseServersOrNotParseIsStopped(t *testing.T) {
	const variable = "experimental-mode on; set var "
	options := socket.Owner("16477688").OptionsVariable("web")
	for words, spoil := range map[string]func(*edge.HAProxy) string{
		"/haproxy.cfg:13]": func(h *edge.HAProxy) string {
			h.Sections += "\n  no-such-keyword"
			return ""
		},
		"--socket has to name": func(h *edge.HAProxy) string {
			h.Socket += ".typo"
			return ""
		},
		"name your own file": func(h *edge.HAProxy) string {
			h.Configs = append(h.Configs, h.Merged())
			return ""
		},
		"not with Hawser's servers": func(*edge.HAProxy) string {
			return variable + socket.Assignment(options, "check ssl ca-file /nonexistent")
		},
		"cannot have written": func(*edge.HAProxy) string {
			return variable + socket.Assignment(options, "check\nprogram more\n  command /bin/true")
		},
	} {
		t.Run(strings.Trim(words, "/"), func(t *testing.T) {
			h := withSample(t, "backend web")
			before := read(t, h.Merged())
			if command := spoil(h); command != "" {
				_, err := edge.Ask(t.Context(), h.Socket, command)
				must(t, err)
			}
			err := h.Reload(t.Context())
			h.Socket = strings.TrimSuffix(h.Socket, ".typo")
			if err == nil || !strings.Contains(err.Error(), words) || !bytes.Equal(before, read(t, h.Merged())) {
				t.Errorf("it ends with: %v", err)
			}
			expect(t, h, sample)
		})
	}
}

func TestHAProxyStartsWhateverWasSaved(t *testing.T) {
	saved := string(read(t, "testdata/format-1.json"))
	for words, text := range map[string]string{
		"unexpected end":            saved[:100],
		"of a later hawser":         strings.Replace(saved, `"formatVersion": 1`, `"formatVersion": 2`, 1),
		"not with Hawser's servers": strings.Replace(saved, "check inter", "chek inter", 1),
		"no longer has backend old": strings.Replace(saved, `"web"`, `"old"`, 1),
	} {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			h := edge.Run(t, edge.Options{SetUp: true, Sections: "backend web"})
			if warnings := restartWith(t, h, []byte(text)); !strings.Contains(warnings, words) {
				t.Errorf("it warns: %s", warnings)
			}
			expect(t, h, "")
		})
	}
}
