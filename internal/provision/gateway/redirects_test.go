package gateway

import (
	"strings"
	"testing"

	"hawser.dev/hawser/internal/provision/model"
)

func TestOctaviaRedirectsEachHostThatTheGatewayNames(t *testing.T) {
	route := func(name, section, rest string) string {
		return object("HTTPRoute", name, "{parentRefs: [{name: edge, sectionName: "+section+"}], "+rest+"}")
	}
	documents := []string{
		gatewayOf("octavia", plainListener,
			"{name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: tls}]}}",
			"{name: own, protocol: HTTP, port: 80, hostname: own.test}"),
		route("to-https", "http", "rules: [{filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]}]"),
		route("challenge", "http", "rules: ["+rule("/challenge", "two")+"]"),
		route("plain", "http", "hostnames: [plain.test], rules: ["+rule("/", "three")+"]"),
		route("shop", "https", "hostnames: [shop.test, '*.shop.test'], rules: ["+rule("/", "one")+"]"),
	}
	first := describe(t, nil, append(documents, secret(t, "infra", "tls"))...)
	first.says(t)
	if note := first.attached[3].note; !strings.Contains(note, "other hosts get an error") {
		t.Errorf("the route notes %q", note)
	}
	// The certificate keeps serving when its Secret is gone, so its names still count.
	for _, o := range []outcome{first, describe(t, stored(t, first.lb), documents...)} {
		var extras struct{ Policies []l7Policy }
		decodeRendering(t, o, &extras)
		for url, want := range map[string]string{
			"shop.test/a": "https://shop.test", "example.com/": "https://example.com",
			"shop.test/challenge/x": "two", "plain.test/challenge": "three", "own.test/": "404",
			"other.test/": "error", "a.shop.test/": "error", "other.test/challenge": "two",
		} {
			host, path, _ := strings.Cut(url, "/")
			if got := octaviasAnswer(
				extras.Policies,
				model.HTTPKey,
				request{host: host, path: "/" + path},
			); got != want {
				t.Errorf("%s gets %s, and not %s", url, got, want)
			}
		}
	}
}
