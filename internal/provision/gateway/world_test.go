package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/driver/alb"
	"hawser.dev/hawser/internal/provision/driver/openstack"
	"hawser.dev/hawser/internal/provision/manifest"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/test/seed"
)

func TestMain(m *testing.M) {
	seed.Fix()
	m.Run()
}

const baseConfig = `
cluster-name: test
terraform: {subnet-id: 11111111-1111-1111-1111-111111111111}
classes:
  octavia: {terraform: {fallback-service: "hawser/fallback:http"}}
  bare: {module: openstack}
  aws: {module: aws}
  basic: {template: basic}
`

const baseObjects = `
{apiVersion: v1, kind: Service, metadata: {name: fallback, namespace: hawser},
  spec: {type: NodePort, ports: [{name: http, port: 80}, {name: error, port: 81}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: basic, namespace: hawser},
  data: {main.tf: "variable \"routes\" {}\noutput \"lb_ip\" { value = \"192.0.2.1\" }"}}
`

// fataler is a *testing.T or a *rapid.T.
type fataler interface {
	Helper()
	Fatal(...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRenderer(t fataler, moreConfig string) *render.Renderer {
	cfg, _, err := config.Parse([]byte(baseConfig + moreConfig))
	must(t, err)
	return &render.Renderer{
		Config:    cfg,
		Namespace: "hawser",
		Drivers:   []driver.Describer{&openstack.Driver{}, &alb.Driver{}},
	}
}

// object writes one of the Gateway API's. Its name may start with a namespace.
func object(kind, name, spec string) string {
	namespace, own, qualified := strings.Cut(name, "/")
	if !qualified {
		namespace, own = "infra", name
	}
	return fmt.Sprintf(
		"{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {namespace: %s, name: %s}, spec: %s}",
		kind,
		namespace,
		own,
		spec,
	)
}

const plainListener = "{name: http, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}"

func gatewayOf(class string, listeners ...string) string {
	return object(
		"Gateway",
		"edge",
		fmt.Sprintf("{gatewayClassName: %s, listeners: [%s]}", class, strings.Join(listeners, ",")),
	)
}

func httpRoute(name string, rules ...string) string {
	return object("HTTPRoute", name,
		fmt.Sprintf("{parentRefs: [{namespace: infra, name: edge}], rules: [%s]}", strings.Join(rules, ",")))
}

// rule sends a prefix to Services, each as NAME or NAME:WEIGHT.
func rule(prefix string, services ...string) string {
	var backends []string
	for _, service := range services {
		name, weight, _ := strings.Cut(service+":1", ":")
		backends = append(
			backends,
			fmt.Sprintf("{name: %s, port: 80, weight: %s}", name, strings.TrimSuffix(weight, ":1")),
		)
	}
	return fmt.Sprintf("{matches: [{path: {value: %s}}], backendRefs: [%s]}", prefix, strings.Join(backends, ","))
}

// filesOf has the Services one, two and three in the namespaces infra, red and blue.
func filesOf(t fataler, documents ...string) *manifest.Files {
	for _, namespace := range []string{"infra", "red", "blue"} {
		for _, name := range []string{"one", "two", "three"} {
			documents = append(documents, fmt.Sprintf(
				"{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s}, spec: {ports: [{port: 80}]}}",
				namespace, name))
		}
	}
	files := &manifest.Files{}
	must(t, files.Read(strings.NewReader("---"+baseObjects+"---\n"+strings.Join(documents, "\n---\n")), "the test"))
	return files
}

// outcome is one description of the Gateway edge.
type outcome struct {
	*findings
	lb        *model.LoadBalancer
	blueprint *state.Blueprint
	err       error
}

func describeFiles(t fataler, r *render.Renderer, serving *model.LoadBalancer, files *manifest.Files) outcome {
	m, err := readManifests(r, files)
	must(t, err)
	in := m.inputOf(m.gateways[client.ObjectKey{Namespace: "infra", Name: "edge"}], files)
	b, found, err := blueprint(r, in, files, &state.Record{Serving: serving})
	return outcome{findings: found, lb: found.wanted, blueprint: b, err: err}
}

func describe(t *testing.T, serving *model.LoadBalancer, documents ...string) outcome {
	t.Helper()
	return describeFiles(t, newRenderer(t, ""), serving, filesOf(t, documents...))
}

// stored returns what is left of a description in a load balancer's state.
func stored(t *testing.T, lb *model.LoadBalancer) (again *model.LoadBalancer) {
	text, err := json.Marshal(lb)
	must(t, errors.Join(err, json.Unmarshal(text, &again)))
	return again
}

// tableOf lists the routes in order, each as its host and path and where it leads.
func tableOf(lb *model.LoadBalancer) string {
	var lines []string
	for _, r := range lb.Routes {
		pool, _ := lb.Pool(r.Backend.Pool)
		to := []string{pool.Key}
		if r.Reply.Status != 0 {
			to = []string{fmt.Sprint(r.Reply.Status)}
		} else if len(pool.Shares) > 0 {
			to = nil
		}
		for _, share := range pool.Shares {
			to = append(to, fmt.Sprint(share.Key, ":", share.Weight))
		}
		lines = append(lines, r.Host+r.Path+" "+strings.Join(to, "+"))
	}
	return strings.Join(lines, "; ")
}

// said has all that the conditions would say is wrong.
func (o outcome) said() string { return strings.Join(o.warnings("infra/edge"), "\n") }

func (o outcome) expect(t *testing.T, routes string, said ...string) {
	t.Helper()
	must(t, o.err)
	if got := tableOf(o.lb); got != routes {
		t.Errorf("the routes are\n%s, and not\n%s", got, routes)
	}
	o.says(t, said...)
}

func (o outcome) says(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(o.said(), text) {
			t.Errorf("nothing says %q:\n%s", text, o.said())
		}
	}
	if len(texts) == 0 && o.said() != "" {
		t.Errorf("there is a complaint: %s", o.said())
	}
}
