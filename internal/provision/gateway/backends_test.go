package gateway

import (
	"fmt"
	"testing"

	"hawser.dev/hawser/internal/provision/model"
)

func speaking(name, appProtocol string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {namespace: infra, name: %s},
		spec: {ports: [{port: 80, appProtocol: %s}]}}`, name, appProtocol)
}

func TestABackendGetsTheProtocolThatItsServiceNames(t *testing.T) {
	for _, c := range []struct {
		class, listener, appProtocol, backends, want string
		said                                         []string
	}{
		{"octavia", plainListener, "https", "", "/ http_app_80_tls", nil},
		{"octavia", plainListener, "grpcs", "", "/ http_app_80_tls_grpc", nil},
		{"aws", plainListener, "kubernetes.io/wss", "", "/ http_app_80_tls", nil},
		{"aws", withARN, "kubernetes.io/h2c", "", "/ http_app_80_h2", nil},
		{"aws", withARN, "grpc", "", "/ http_app_80_grpc", nil},
		{"aws", plainListener, "kubernetes.io/h2c", "", "/ 500", []string{"UnsupportedProtocol", "HTTPS listener"}},
		{"octavia", plainListener, "kubernetes.io/h2c", "", "/ fallback_error", []string{"UnsupportedProtocol", "over TLS"}},
		{"basic", plainListener, "https", "", "/ unavailable", []string{"TLS to a backend"}},
		{"octavia", plainListener, "https", "one", "/ fallback_error", []string{"same protocol"}},
		{"octavia", plainListener, "https", "gone", "/ fallback_error", []string{"same protocol"}},
	} {
		backends := []string{"app"}
		if c.backends != "" {
			backends = append(backends, c.backends)
		}
		describe(
			t,
			nil,
			gatewayOf(c.class, c.listener),
			speaking("app", c.appProtocol),
			httpRoute("shop", rule("/", backends...)),
		).
			expect(t, c.want, c.said...)
	}
}

func TestASplitOfBackendsWithTLSHasTLSAndNoPlainStandIn(t *testing.T) {
	o := describe(t, nil, gatewayOf("octavia", plainListener), speaking("a", "https"), speaking("b", "https"),
		httpRoute("shop", rule("/", "a", "b")))
	o.says(t)
	if split, _ := o.lb.Pool(o.lb.Routes[0].Backend.Pool); !split.TLS || split.StandIn != nil {
		t.Errorf("the split is %+v", split)
	}
}

func TestSessionPersistenceIsACookieOfThePool(t *testing.T) {
	persistent := func(fields, backends string) string {
		return "{matches: [{path: {value: /a}}], sessionPersistence: {" + fields + "}, backendRefs: [" + backends + "]}"
	}
	const one, two = "{name: one, port: 80}", "{name: two, port: 80}"
	affinityOf := func(o outcome) model.AffinityKind {
		pool, _ := o.lb.Pool("http_one_80")
		return pool.Affinity.By
	}
	for _, class := range []string{"octavia", "aws"} {
		edge := gatewayOf(class, plainListener)
		o := describe(t, nil, edge, httpRoute("shop", persistent("type: Cookie", one), rule("/", "one")))
		if o.says(t); affinityOf(o) != model.ByCookie {
			t.Errorf("%s: the pools are %+v", class, o.lb.Pools)
		}
		for rule, said := range map[string]string{
			persistent("type: Header", one):        "only by a cookie",
			persistent("absoluteTimeout: 1h", one): "absoluteTimeout",
			persistent("", one+","+two):            "weight",
		} {
			describe(t, nil, edge, httpRoute("shop", rule)).says(t, "UnsupportedValue", said)
		}
	}
	// AWS refuses a rule with weights over a target group that has a cookie.
	edge, sticky := gatewayOf("aws", plainListener), persistent("", one)
	split := describe(t, nil, edge, httpRoute("shop", sticky, rule("/", "one", "two")))
	leaving := describe(t, split.lb, edge, httpRoute("shop", sticky))
	left := describe(t, leaving.lb, edge, httpRoute("shop", sticky))
	if affinityOf(split) != "" || affinityOf(leaving) != "" || affinityOf(left) != model.ByCookie {
		t.Errorf("got %q, %q and %q", affinityOf(split), affinityOf(leaving), affinityOf(left))
	}
}
