package gateway

import (
	"strings"
	"testing"
)

func TestATimeoutIsServedIfTheListenerGivesUpByThen(t *testing.T) {
	for _, c := range []struct{ class, annotation, timeouts, said, noted string }{
		{"aws", "", "request: 0s", "", ""},
		{"basic", "", "request: 0s, backendRequest: 0s", "", ""},
		{"aws", "", "request: 1m", "", ""},
		{"octavia", "", "request: 5m", "", "50s"},
		{"octavia", "hawser.dev/timeout-member-data: 10s", "request: 20s, backendRequest: 10s", "", ""},
		{"aws", "hawser.dev/timeout-client-data: 10s", "request: 10s", "", ""},
		{"aws", "", "request: 10s", "hawser.dev/timeout-client-data", ""},
		{"octavia", "", "request: 5m, backendRequest: 10s", "hawser.dev/timeout-member-data", ""},
		{"octavia", "hawser.dev/timeout-member-data: '0'", "request: 5m", "hawser.dev/timeout-member-data", ""},
		{"octavia", "", "request: soon", "not a duration", ""},
		{"basic", "", "request: 5m", "template", ""},
	} {
		edge := strings.Replace(
			gatewayOf(c.class, plainListener),
			"name: edge",
			"name: edge, annotations: {"+c.annotation+"}",
			1,
		)
		o := describe(
			t,
			nil,
			edge,
			httpRoute("shop", "{timeouts: {"+c.timeouts+"}, backendRefs: [{name: one, port: 80}]}"),
		)
		must(t, o.err)
		note := o.attached[0].note
		if o.lb.Routes[0].IsError() != (c.said != "") || !strings.Contains(o.said(), c.said) ||
			(note == "") != (c.noted == "") || !strings.Contains(note, c.noted) {
			t.Errorf("%+v: the route is %s; it says %q and notes %q", c, tableOf(o.lb), o.said(), note)
		}
	}
}
