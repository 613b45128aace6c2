package ingress

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// An Ingress's annotations count for its whole group, and so do its mistakes. This file keeps an Ingress that has one
// from joining a group that serves, so that the others go on as if it were not there.

// turnAway says, by name, why each newcomer cannot join yet.
func turnAway(
	r *render.Renderer, group []*networkingv1.Ingress, objects model.Objects, record *state.Record,
) map[string]error {
	if record.Serving == nil || record.Blueprint == nil {
		return nil
	}
	isMember := func(i *networkingv1.Ingress) bool { return !isSolver(i) && !isNewcomer(i, record.Serving) }
	if !slices.ContainsFunc(group, isMember) {
		return nil
	}
	faults := map[string]error{}
	for _, ingress := range group {
		if isSolver(ingress) || isMember(ingress) {
			continue
		}
		if err := checkNewcomer(r, ingress, objects, record); err != nil {
			faults[ingress.Name] = err
		}
	}
	return faults
}

// isNewcomer does not go by the address alone, which an Ingress loses when it is replaced or restored.
func isNewcomer(ingress *networkingv1.Ingress, serving *model.LoadBalancer) bool {
	for _, setting := range serving.Settings.Annotations {
		if setting.Owner == ingress.Name {
			return false
		}
	}
	return len(ingress.Status.LoadBalancer.Ingress) == 0 &&
		(ingress.Spec.DefaultBackend == nil || !serving.HasDefaultService()) &&
		!slices.ContainsFunc(serving.Routes, func(r model.Route) bool { return r.Source == ingress.Name }) &&
		!slices.ContainsFunc(serving.Ports, func(p model.Port) bool { return p.Owner == ingress.Name })
}

func checkNewcomer(
	r *render.Renderer,
	ingress *networkingv1.Ingress,
	objects model.Objects,
	record *state.Record,
) error {
	built := *record.Blueprint
	limits, err := r.Limits(&built)
	if err != nil {
		return nil //nolint:nilerr // That is the group's trouble, and no fault of the newcomer.
	}
	subject := subjectOn(limits.Features, ingress)
	if err := subject.CheckReadable(); err != nil {
		return err
	}
	if err := subject.CheckProtections(); err != nil {
		return err
	}
	own, _ := guard.Settings([]guard.Subject{subject}, nil, false)
	if refused := tenantOf(r, ingress.Namespace, built.Class, record).CheckNames(own); refused != nil {
		return refused
	}
	if own.Template != "" {
		_, err = loadTemplate(r, &built, ingress.Namespace, own.Template, nil, objects)
	}
	return err
}

// admitted returns the Ingresses whose annotations count.
func admitted(group []*networkingv1.Ingress, turnedAway map[string]error) []*networkingv1.Ingress {
	return slices.DeleteFunc(
		slices.Clone(group),
		func(i *networkingv1.Ingress) bool { return turnedAway[i.Name] != nil },
	)
}
