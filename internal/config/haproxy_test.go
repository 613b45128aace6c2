package config

import (
	"strings"
	"testing"
)

func TestAnHAProxyIsReachedSafelyOrNotAtAll(t *testing.T) {
	for settings, words := range map[string]string{
		`nodes: ["192.0.2.1:9999"]`:                                   "needs a tls-secret",
		`nodes: ["192.0.2.1:9999"], tls-secrte: a`:                    "tls-secret",
		`nodes: ["192.0.2.1:9999"], tls-secret: a, plain-tcp: true`:   "keep one",
		`nodes: ["192.0.2.1"], tls-secret: a`:                         "write HOST:PORT",
		`nodes: ["unix:admin.sock"]`:                                  "with a full path",
		`nodes: ["unix:/a", "unix:/a"]`:                               "twice",
		`tls-secret: a`:                                               "nodes is empty",
		`nodes: ["unix:/a"], ip-family: dual`:                         "write IPv4 or IPv6",
		`nodes: ["unix:/a"], networks: [10.0.0.1]`:                    "write a range",
		`nodes: ["unix:/a"], server-options: "check; shutdown"`:       "plain words",
		`nodes: ["unix:/a"], server-optoins: "ssl"`:                   "server-options",
		`nodes: ["unix:/a"], backends: {a: {server-options: weight}}`: "backends.a.server-options has weight",
	} {
		if _, _, err := Parse(
			[]byte("haproxy: {edge: {" + settings + "}}"),
		); err == nil ||
			!strings.Contains(err.Error(), words) {
			t.Errorf("%s: got %v, want %q", settings, err, words)
		}
	}
}

func TestABackendsServerOptionsFollowThoseOfItsSet(t *testing.T) {
	cfg, warnings, err := Parse(
		[]byte("haproxy:\r\n  edge:\r\n    nodes: ['[2001:db8::1]:9999', unix:/run/a.sock]\r\n" +
			"    tls-secret: client\r\n    server-options: |\r\n      send-proxy\r\n      maxconn 5\r\n" +
			"    backends:\r\n      Web: {server-options: maxconn 9}\r\n"),
	)
	if err != nil || len(warnings) > 0 {
		t.Fatal(err, warnings)
	}
	if got := cfg.HAProxy["edge"].OptionsFor("Web"); got != defaultServerOptions+" send-proxy maxconn 5 maxconn 9" {
		t.Error(got)
	}
}
