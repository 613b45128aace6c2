package lookup

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/internal/provision/manifest"
	"hawser.dev/hawser/internal/provision/model"
)

func TestWhichCheckAServiceGets(t *testing.T) {
	const ready = "{httpGet: {path: /ready, port: 8080}}"
	for name, c := range map[string]struct {
		annotations, balancer string
		probes                []string
		want                  string
	}{
		"nothing is set":         {probes: []string{"null"}, want: ""},
		"a probe":                {probes: []string{ready, ready}, want: "/ready 200-499"},
		"on a named port":        {probes: []string{"{httpGet: {path: ready, port: web}}"}, want: "/ready 200-499"},
		"on another port":        {probes: []string{"{httpGet: {path: /ready, port: 9090}}"}, want: ""},
		"a slow one":             {probes: []string{"{httpGet: {path: /ready, port: 8080}, timeoutSeconds: 10}"}, want: ""},
		"over TLS":               {probes: []string{"{httpGet: {path: /ready, port: 8080, scheme: HTTPS}}"}, want: ""},
		"a probe that changes":   {probes: []string{ready, "{httpGet: {path: /up, port: 8080}}"}, want: ""},
		"a probe that is new":    {probes: []string{ready, "null"}, want: ""},
		"the load balancer's":    {balancer: "/all", probes: []string{ready}, want: "/all 200-399"},
		"the Service's own":      {annotations: "hawser.dev/monitor-path: /own", balancer: "/all", want: "/own 200-399"},
		"an unreadable path":     {annotations: "hawser.dev/monitor-path: a b", balancer: "/all", want: "/all 200-399"},
		"another controller's":   {annotations: "alb.ingress.kubernetes.io/healthcheck-path: /a", want: "/a 200-499"},
		"a probe with a header ": {probes: []string{"{httpGet: {port: 8080, httpHeaders: [{name: Host, value: a}]}}"}},
	} {
		text := fmt.Sprintf(`apiVersion: v1
kind: Service
metadata: {name: web, annotations: {%s}}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
`, c.annotations)
		for i, probe := range c.probes {
			text += fmt.Sprintf(`---
apiVersion: v1
kind: Pod
metadata: {name: web-%d, labels: {app: web}}
spec: {containers: [{name: web, image: web, ports: [{name: web, containerPort: 8080}], readinessProbe: %s}]}
`, i, probe)
		}
		files := &manifest.Files{Namespace: "shop"}
		if err := files.Read(strings.NewReader(text), name); err != nil {
			t.Fatal(err)
		}
		lb := &model.LoadBalancer{Settings: model.Settings{MonitorPath: c.balancer}}
		finder := Finder{
			Objects:   files,
			Namespace: "shop",
			Serving:   lb,
			Limits:    model.Limits{ChecksPools: true, ProbeTimeout: 3},
		}
		ref := Ref{Namespace: "shop", Service: "web", Port: intstr.FromInt32(80), Protocol: model.HTTP}
		found, fault := finder.Backend(ref, lb.Settings)
		if fault != nil {
			t.Fatal(name, fault)
		}
		got := ""
		if check := lb.CheckOf(found.Pool); check.Path != "" {
			got = check.Path + " " + check.Codes()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
