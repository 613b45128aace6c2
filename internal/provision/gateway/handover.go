package gateway

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// This file says for how long a pool may go on serving a rule that no longer names it.

// applyGrace is how long a rule stays on its old backend while a new one is invalid. One kubectl apply often has the
// route ahead of its Service or its grant, and an error would take seconds to put in place and to take back.
const applyGrace = 10 * time.Second

// inGrace reports whether a route's backends have only just become invalid. Its status is what remembers since when.
func (d *describer) inGrace(r route) bool {
	balancer := requestFor(client.ObjectKeyFromObject(d.gateway)).NamespacedName
	return !slices.ContainsFunc(r.status.Parents, func(parent gatewayv1.RouteParentStatus) bool {
		c := meta.FindStatusCondition(parent.Conditions, string(resolvedRefs))
		return r.hasOurStatus(parent, balancer) && c != nil && c.Status == metav1.ConditionFalse &&
			time.Since(c.LastTransitionTime.Time) > applyGrace
	})
}

// poolOf returns the pool for a claim, or nil. old is where its owner's requests for that match go now.
func (t *table) poolOf(h holder, old model.Backend) *model.Pool {
	serving, _ := t.serving.Pool(old.Pool)
	mayStay := serving.HasService() && !serving.Fallback && !t.lb.Forbidden[serving.Key]
	if h.claim.invalid && mayStay && t.inGrace(h.route.route) {
		t.interim = true
		return &serving
	}
	return h.claim.pool
}

// servedFor returns the backend that a route has for a match now. It is empty if there is none.
func (d *describer) servedFor(owner string, match model.Match) model.Backend {
	if old, served := d.serving.Route(match); served && old.Owner == owner {
		return old.Backend
	}
	for _, old := range d.serving.Ports {
		if old.Owner == owner && old.Key() == match.Listener {
			return old.Backend
		}
	}
	return model.Backend{}
}

// forbiddenPools finds the serving pools whose requests must not wait for another pool to be ready.
func (d *describer) forbiddenPools() map[string]bool {
	forbidden := map[string]bool{}
	check := func(owner string, backend model.Backend) {
		pool, _ := d.serving.Pool(backend.Pool)
		if !d.mayGoOn(namespaceOfOwner(owner), pool) || d.isRefused(owner, pool) {
			forbidden[pool.Key] = true
		}
	}
	for _, route := range d.serving.Routes {
		check(route.Owner, route.Backend)
	}
	for _, port := range d.serving.Ports {
		check(port.Owner, port.Backend)
	}
	return forbidden
}

// isRefused reports whether the guard now refuses a route, or a Service of the pool that serves it.
func (d *describer) isRefused(owner string, pool model.Pool) bool {
	return slices.ContainsFunc(d.attached, func(a *attachedRoute) bool {
		return a.String() == owner && pool.HasService() && !pool.Fallback &&
			(a.unprotected != nil || d.checkTLSPolicies(pool) != nil ||
				guard.Forbids(d.objects, d.gateway.Namespace, pool, d.exposureOf(a)))
	})
}

// mayGoOn is false if a namespace has lost the right to one of a pool's Services, or to the Gateway.
func (d *describer) mayGoOn(namespace string, pool model.Pool) bool {
	for _, feed := range pool.Feeds() {
		key := types.NamespacedName{Namespace: cmp.Or(feed.Namespace, d.gateway.Namespace), Name: feed.Service}
		mayUse := func(a *attachedRoute) bool {
			return a.GetNamespace() == namespace && len(a.listeners) > 0 && d.mayUseService(a.route, key)
		}
		if !feed.Fallback && !slices.ContainsFunc(d.attached, mayUse) {
			return false
		}
	}
	return true
}
