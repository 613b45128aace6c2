package ingress

import (
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// subjectOf is an Ingress as the guard sees it.
func subjectOf(ingress *networkingv1.Ingress) guard.Subject {
	return guard.Subject{
		Kind: guard.Ingress, Name: ingress.Name, Annotations: ingress.Annotations,
		HasTLS: len(ingress.Spec.TLS) > 0, Solver: isSolver(ingress),
	}
}

// subjectOn is subjectOf for a load balancer whose features are known.
func subjectOn(features model.Features, ingress *networkingv1.Ingress) guard.Subject {
	subject := subjectOf(ingress)
	subject.Features = features
	return subject
}

// refuseTooOpen refuses each Ingress that would be more open than it asks.
func (in *Input) refuseTooOpen() {
	for _, ingress := range in.Ingresses {
		err := subjectOn(in.Limits.Features, ingress).Check(in.exposureOf(ingress.Name))
		if err != nil && in.Refused[ingress.Name] == "" {
			in.Refused[ingress.Name] = err.Error()
		}
	}
}

func refusalProblems(refused map[string]string) []model.Problem {
	var found reporter
	for _, name := range slices.Sorted(maps.Keys(refused)) {
		found.report(name, model.ReasonProtection, "this Ingress is refused: %s", refused[name])
	}
	return found.problems
}

// forbidPools marks the serving pools whose Services the guard now refuses, so that none stands in for another.
// It marks all while a new web ACL is not in place, which stops their requests if that plan is held.
func (b *modelBuilder) forbidPools() {
	awaitsACL := b.Settings.WebACL != "" && b.Settings.WebACL != b.serving().Settings.WebACL
	for _, pool := range b.serving().Pools {
		if awaitsACL || guard.Forbids(b.Objects, b.namespace, pool, b.Settings) {
			b.forbid(pool)
		}
	}
}

// forbidPlainText ends the requests of a backend that served without TLS, once its Ingress asks for TLS.
func (b *modelBuilder) forbidPlainText(ingress string, old model.Backend) {
	pool, _ := b.serving().Pool(old.Pool)
	if b.asked[ingress].options.TLS && pool.HasService() && !pool.Fallback && !pool.TLS {
		b.forbid(pool)
	}
}

func (b *modelBuilder) forbid(pool model.Pool) {
	if b.lb.Forbidden == nil {
		b.lb.Forbidden = map[string]bool{}
	}
	b.lb.Forbidden[pool.Key] = true
}

// Served lists an Ingress and its Services.
func Served(ingress *networkingv1.Ingress) []model.Served {
	namespace := ingress.Namespace
	served := []model.Served{{Kind: guard.Ingress, Namespace: namespace, Name: ingress.Name, Labels: ingress.Labels}}
	add := func(backend *networkingv1.IngressBackend) {
		if backend == nil || backend.Service == nil {
			return
		}
		names := []string{backend.Service.Name}
		if namesAction(*backend) {
			act, _ := readAction(ingress, backend.Service.Name) // One that is unreadable leads nowhere.
			for _, group := range act.ForwardConfig.TargetGroups {
				names = append(names, group.ServiceName)
			}
		}
		for _, name := range names {
			served = append(served, model.Served{Kind: "Service", Namespace: namespace, Name: name})
		}
	}
	add(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		for _, path := range pathsOf(rule) {
			add(&path.Backend)
		}
	}
	return served
}
