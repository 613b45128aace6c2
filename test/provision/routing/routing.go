// Package routing is a plain reading of the Ingress specification, which generated rules are checked against.
package routing

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"pgregory.net/rapid"

	"hawser.dev/hawser/internal/provision/ingress"
	"hawser.dev/hawser/internal/provision/model"
)

// Request is what a load balancer routes by. Host may have a port and capitals.
type Request struct{ Host, Path string }

// Service returns the name of the Service that should get a request, or "" if none should.
// It tries the exact host, then a wildcard, then the rules without a host, then the default backend.
func Service(spec networkingv1.IngressSpec, r Request) string {
	host, _, _ := strings.Cut(strings.ToLower(r.Host), ":")
	candidates := []string{host}
	if label, domain, ok := strings.Cut(host, "."); ok && label != "" {
		candidates = append(candidates, "*."+domain)
	}
	fallback := ""
	if spec.DefaultBackend != nil {
		fallback = spec.DefaultBackend.Service.Name
	}
	for _, candidate := range append(candidates, "") {
		best, bestScore := "", -1
		for _, rule := range spec.Rules {
			switch {
			case rule.Host != candidate:
			case rule.HTTP == nil && rule.Host != "" && fallback != "" && bestScore < 0:
				best, bestScore = fallback, 0
			case rule.HTTP != nil:
				for _, path := range rule.HTTP.Paths {
					if s := score(path, r.Path); s > bestScore {
						best, bestScore = path.Backend.Service.Name, s
					}
				}
			}
		}
		if best != "" {
			return best
		}
	}
	return fallback
}

// score is -1 for a path that does not match, and higher for a better match.
func score(path networkingv1.HTTPIngressPath, request string) int {
	switch *path.PathType {
	case networkingv1.PathTypeExact:
		if path.Path == request {
			return 1 << 20
		}
	case networkingv1.PathTypePrefix:
		want, got := strings.Split(strings.TrimRight(path.Path, "/"), "/"), strings.Split(request, "/")
		if len(got) >= len(want) && slices.Equal(got[:len(want)], want) {
			return 2*len(path.Path) + 1
		}
	default:
		if strings.HasPrefix(request, path.Path) {
			return 2 * len(path.Path)
		}
	}
	return -1
}

var (
	hosts = []string{"", "foo.com", "a.foo.com", "*.foo.com", "*.com", "bar.org"}
	paths = []string{
		"/",
		"/a",
		"/a/",
		"/a/b",
		"/a/b/",
		"/ab",
		"/A",
		"/a.b",
		"/a+b",
		"/a$",
		"/.well-known/acme-challenge/x",
	}
	types = []networkingv1.PathType{
		networkingv1.PathTypeExact,
		networkingv1.PathTypePrefix,
		networkingv1.PathTypeImplementationSpecific,
	}
	services = []string{"one", "two", "three", "four"}
)

// Requests covers every host and path that Specs uses, and their near misses.
func Requests() []Request {
	var all []Request
	requestHosts := []string{
		"foo.com", "FOO.com:8080", "a.foo.com", "b.foo.com:80", "a.b.foo.com", "fooxcom", "xfoo.com",
		"foo.com.evil.net", "bar.org", "other",
	}
	nearMisses := []string{"/a/bc", "/a/b/c", "/axb", "/aab", "/abc", "/b", "/a$/x", "/.well-known/acme-challenge/y"}
	for _, host := range requestHosts {
		for _, path := range slices.Concat(nearMisses, paths) {
			all = append(all, Request{host, path})
		}
	}
	return all
}

// Specs generates Ingresses whose rules overlap in every way.
func Specs() *rapid.Generator[networkingv1.IngressSpec] {
	backend := rapid.Custom(func(t *rapid.T) networkingv1.IngressBackend {
		port := rapid.SampledFrom([]networkingv1.ServiceBackendPort{{Number: 80}, {Name: "http"}}).Draw(t, "port")
		return networkingv1.IngressBackend{
			Service: &networkingv1.IngressServiceBackend{
				Name: rapid.SampledFrom(services).Draw(t, "service"),
				Port: port,
			},
		}
	})
	path := rapid.Custom(func(t *rapid.T) networkingv1.HTTPIngressPath {
		return networkingv1.HTTPIngressPath{
			Path: rapid.SampledFrom(paths).
				Draw(t, "path"),
			PathType: new(rapid.SampledFrom(types).Draw(t, "type")),
			Backend:  backend.Draw(t, "backend"),
		}
	})
	rule := rapid.Custom(func(t *rapid.T) networkingv1.IngressRule {
		rule := networkingv1.IngressRule{Host: rapid.SampledFrom(hosts).Draw(t, "host")}
		if list := rapid.SliceOfN(path, 0, 5).Draw(t, "paths"); len(list) > 0 {
			rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: list}
		}
		return rule
	})
	return rapid.Custom(func(t *rapid.T) networkingv1.IngressSpec {
		return networkingv1.IngressSpec{
			Rules:          rapid.SliceOfN(rule, 0, 5).Draw(t, "rules"),
			DefaultBackend: rapid.Ptr(backend, true).Draw(t, "default"),
		}
	})
}

// PoolService returns the Service in a pool's key.
func PoolService(key string) string { return append(strings.Split(key, "_"), "")[1] }

// Spec is the part of an Ingress that says how to route.
type Spec = networkingv1.IngressSpec

// Build describes the load balancer of an Ingress with this spec, whose Services all exist.
func Build(spec Spec, settings model.Settings, limits model.Limits, serving *model.LoadBalancer) *model.LoadBalancer {
	lb, _ := ingress.Build(ingress.Input{
		Ingresses: []*networkingv1.Ingress{{Spec: spec}}, Settings: settings, Objects: anyService{},
		Limits: limits, Serving: serving,
	})
	return lb
}

// anyService has a Service of any name, with port 80 named http, and nothing else.
type anyService struct{}

func (anyService) Service(_, _ string) *corev1.Service {
	ports := []corev1.ServicePort{{Name: "http", Port: 80, NodePort: 30080}}
	return &corev1.Service{Spec: corev1.ServiceSpec{Ports: ports}}
}

func (anyService) Secret(_, _ string) *corev1.Secret     { return nil }
func (anyService) Pods(*corev1.Service) []corev1.PodSpec { return nil }

func (anyService) StoredCertificates(string, string) ([]string, error) { return nil, nil }

func (anyService) ConfigMap(_, _ string) *corev1.ConfigMap { return nil }

// Rule is one of Octavia's L7 rules.
type Rule struct {
	Type        string
	CompareType string `json:"compare_type"`
	Value       string
	Invert      bool
}

// Matches evaluates a policy's rules as HAProxy does: all must hold, and hosts ignore case.
func Matches(rules []Rule, r Request) bool {
	for _, rule := range rules {
		subject := r.Path
		if rule.Type == "HOST_NAME" {
			subject = strings.ToLower(r.Host)
		}
		var hit bool
		switch rule.CompareType {
		case "EQUAL_TO":
			hit = subject == rule.Value
		case "STARTS_WITH":
			hit = strings.HasPrefix(subject, rule.Value)
		case "REGEX":
			hit = Regexp(rule.Value).MatchString(subject)
		default:
			panic(fmt.Sprintf("unknown comparison %q", rule.CompareType))
		}
		if hit == rule.Invert {
			return false
		}
	}
	return len(rules) > 0
}

var compiled sync.Map

// Regexp compiles each expression once.
func Regexp(expression string) *regexp.Regexp {
	known, ok := compiled.Load(expression)
	if !ok {
		known, _ = compiled.LoadOrStore(expression, regexp.MustCompile(expression))
	}
	return known.(*regexp.Regexp)
}
