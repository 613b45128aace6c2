package inspect

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
)

// Page is what a cloud's alarm names: a pool, a target group by its name, or else a target. Port is 0 for any.
type Page struct {
	pool, groupName string
	target          cloud.Target
}

var (
	groupName = regexp.MustCompile(`^[a-zA-Z0-9][-a-zA-Z0-9]{0,31}$`)
	// serverName is how HAProxy's log names one of Hawser's servers.
	serverName = regexp.MustCompile(`^(?:[^/]+/)?hawser_[0-9a-f]{8}_(.+)_([0-9]+)$`)
	instanceID = regexp.MustCompile(`^i-[0-9a-f]+$`)
)

// ParsePage reads an ARN or its end from targetgroup/ on, a group's name, a pool's ID, or an address or instance
// with or without a port.
func ParsePage(text string) (_ Page, ok bool) {
	if strings.HasPrefix(text, "arn:") || strings.HasPrefix(text, "targetgroup/") || uuid.Validate(text) == nil {
		return Page{pool: text}, true
	}
	text = serverName.ReplaceAllString(text, "[$1]:$2")
	target, err := cloud.ParseTarget(text)
	if err != nil {
		target = cloud.NewTarget(strings.Trim(text, "[]"), 0)
	}
	if _, err := netip.ParseAddr(target.ID); err == nil || instanceID.MatchString(target.ID) {
		return Page{target: target.Address()}, true
	}
	return Page{groupName: text}, groupName.MatchString(text)
}

// PoolPage names a pool whose ID does not show that it is one, as an HAProxy's NAME/BACKEND does not.
func PoolPage(id string) Page { return Page{pool: id} }

// IsBareName reports whether it is only a word, which may as well be an object's name without its kind.
func (p Page) IsBareName() bool { return p.groupName != "" }

func (p Page) namesPool(id string) bool {
	if p.groupName != "" {
		return strings.Contains(id, ":targetgroup/"+p.groupName+"/")
	}
	return p.pool != "" && (strings.EqualFold(id, p.pool) || strings.HasSuffix(id, ":"+p.pool))
}

func (p Page) namesTarget(t cloud.Target) bool {
	return t.ID == p.target.ID && cmp.Or(p.target.Port, t.Port) == t.Port
}

// ExplainPage explains each binding of a pool or a target. It looks in all namespaces, or in own if it may not.
func (s *Installation) ExplainPage(ctx context.Context, page Page, own string) ([]Explanation, error) {
	scope := s.Watched
	inv, err := s.load(ctx, scope)
	if apierrors.IsForbidden(err) {
		scope = []string{own}
		inv, err = s.load(ctx, scope)
	}
	if err != nil {
		return nil, err
	}
	var found []Explanation
	for _, key := range inv.bindingsOf(page) {
		explained, err := s.Explain(ctx, bindingKind, key)
		if err != nil {
			return nil, err
		}
		explained.keepPaths(page.concerns)
		found = append(found, explained)
	}
	if len(found) > 0 {
		return found, nil
	}
	if page.groupName != "" {
		return nil, fmt.Errorf("no binding has a target group named %s; %s", page.groupName, WhatToExplain)
	}
	if page.pool != "" {
		return nil, fmt.Errorf(
			"no binding names the pool %s; check the context, and hawser status -A -o wide",
			page.pool,
		)
	}
	if found, err := inv.explainNodeAt(ctx, page.target.ID); err != nil || len(found) > 0 {
		return found, err
	}
	return s.explainPodsAt(ctx, page.target.ID, scope)
}

// bindingsOf goes by the bindings' status and the ledgers, either of which may be all that knows.
func (inv *inventory) bindingsOf(page Page) (keys []plan.Key) {
	for key, b := range inv.bindings {
		reported := func(p v1beta1.Problem) bool {
			t, err := cloud.ParseTarget(p.Target)
			return err == nil && page.namesTarget(t)
		}
		if page.namesPool(b.Status.Pool) || page.namesPool(inv.poolOf(b)) ||
			slices.ContainsFunc(b.Status.Problems, reported) {
			keys = append(keys, key)
		}
	}
	for _, book := range inv.ledgers {
		for entry := range book.Ours {
			if inv.store.Ours(book) && (page.namesPool(book.Pool.ID) || page.namesTarget(entry.Target)) {
				for _, use := range entry.Uses {
					keys = append(keys, use.Binding)
				}
			}
		}
	}
	slices.SortFunc(keys, plan.CompareKeys)
	return slices.Compact(keys)
}

// concerns is false for the paths of other targets.
func (p Page) concerns(path Path) bool {
	t, _ := cloud.ParseTarget(path.Target)
	return p.target.ID == "" || p.namesTarget(t)
}

func (e *Explanation) keepPaths(keep func(Path) bool) {
	for i := range e.Bindings {
		e.Bindings[i].Paths = slices.DeleteFunc(e.Bindings[i].Paths, func(p Path) bool { return !keep(p) })
	}
}

// explainPodsAt is for an address that is in no pool, such as that of a pod which is not ready.
func (s *Installation) explainPodsAt(
	ctx context.Context,
	address string,
	scope []string,
) (found []Explanation, _ error) {
	var keys []client.ObjectKey
	err := list(ctx, s.Client, scope, func(page *corev1.PodList) {
		for _, pod := range page.Items {
			at := func(ip corev1.PodIP) bool { return cloud.NewTarget(ip.IP, 0).ID == address }
			if !pod.Spec.HostNetwork && slices.ContainsFunc(pod.Status.PodIPs, at) {
				keys = append(keys, client.ObjectKeyFromObject(&pod))
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	for _, key := range keys {
		explained, err := s.Explain(ctx, corev1.SchemeGroupVersion.WithKind("Pod"), key)
		if err != nil {
			return nil, err
		}
		found = append(found, explained)
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s is no target or pod of this cluster; it may be foreign. "+
			"hawser plan lists what each pool has", address)
	}
	return found, nil
}
