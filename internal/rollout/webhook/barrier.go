package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/rollout"
)

const (
	// BarrierSuffix turns the name of the webhook's configuration into that of the Barrier's.
	BarrierSuffix = "-bound"
	// BarrierDomain ends the name of each of its entries.
	BarrierDomain = ".bound.pods.hawser.dev"
	// selectorsPerEntry keeps an expression within the API server's limits on size and cost.
	selectorsPerEntry = 100
	// probeEvery is how long a probe that reached the webhook is believed.
	probeEvery = 15 * time.Second
)

// Barrier keeps the pods of bound Services from starting while no replica answers, since their rollout would end the
// old pods with nobody to register the new ones. It lists their selectors in a configuration that fails closed, so the
// API server tells them from all other pods by itself.
//
// The chart makes that configuration with no entry. So an uninstall removes it, and no deployment tool sees drift.
type Barrier struct {
	Kube kubernetes.Interface
	// Client reads from the cache.
	Client client.Client
	// Namespace is Hawser's own.
	Namespace string
	// Configuration names the one that has the webhook's address and authority.
	Configuration string
	Served        func(namespace string, kind source.Kind) bool
	Log           *slog.Logger

	reachedAt time.Time
}

// Start keeps the entries current for as long as this replica leads.
func (b *Barrier) Start(ctx context.Context) error {
	logged := ""
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := b.Refresh(ctx)
		if err != nil && err.Error() != logged && ctx.Err() == nil && !apierrors.IsConflict(err) {
			logged = err.Error()
			b.Log.Warn("rollouts are not protected as they should be; run hawser check", "error", err)
		}
	}, 5*time.Second)
	return nil
}

// Refresh writes the entries, if they have changed.
func (b *Barrier) Refresh(ctx context.Context) error {
	api := b.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations()
	main, err := api.Get(ctx, b.Configuration, metav1.GetOptions{})
	if err != nil || len(main.Webhooks) == 0 {
		return err
	}
	barrier, err := api.Get(ctx, b.Configuration+BarrierSuffix, metav1.GetOptions{})
	if err != nil {
		return err
	}
	selected, err := b.selectors(ctx)
	if err != nil {
		return err
	}
	var unreachable error
	if len(selected) > 0 {
		unreachable = b.probe(ctx)
	} else {
		metrics.WebhookReachable.Reset()
	}
	// Where a firewall has always kept the API server from the webhook, the pods would wait for good.
	if unreachable != nil && len(barrier.Webhooks) <= 1 {
		selected = nil
	}
	entries := []admissionv1.MutatingWebhook{b.probeEntry(main.Webhooks[0])}
	for chunk := range slices.Chunk(selected, selectorsPerEntry) {
		entries = append(entries, barrierEntry(main.Webhooks[0], len(entries), chunk))
	}
	// Some platforms add to each entry's namespace selector, and would be fought for ever.
	same := func(want, have admissionv1.MutatingWebhook) bool {
		have.NamespaceSelector = want.NamespaceSelector
		return equality.Semantic.DeepEqual(want, have)
	}
	if slices.EqualFunc(entries, barrier.Webhooks, same) {
		return unreachable
	}
	barrier.Webhooks = entries
	_, err = api.Update(ctx, barrier, metav1.UpdateOptions{})
	return err
}

// probeName is that of a ledger which is only ever made as a dry run, and which the webhook refuses with probeAnswer.
const probeName, probeAnswer = "webhook-probe", "the webhook has been reached"

// probe returns nil if the API server can call the webhook. Nothing else shows that it cannot while the replicas run.
func (b *Barrier) probe(ctx context.Context) error {
	if time.Since(b.reachedAt) < probeEvery {
		return nil
	}
	trial := &v1beta1.TargetLedger{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: probeName}}
	if err := b.Client.Create(ctx, trial, client.DryRunAll); err != nil && strings.Contains(err.Error(), probeAnswer) {
		b.reachedAt = time.Now()
		metrics.WebhookReachable.WithLabelValues().Set(1)
		return nil
	}
	metrics.WebhookReachable.WithLabelValues().Set(0)
	return errors.New("the API server does not reach the webhook, so new pods wait or are not protected; " +
		"see that firewalls and NetworkPolicies let it reach the webhook's port")
}

func (b *Barrier) probeEntry(main admissionv1.MutatingWebhook) admissionv1.MutatingWebhook {
	entry := *main.DeepCopy()
	entry.Name, entry.FailurePolicy = "probe"+BarrierDomain, new(admissionv1.Ignore)
	entry.Rules = []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule: admissionv1.Rule{
			APIGroups: []string{v1beta1.GroupVersion.Group}, APIVersions: []string{"*"},
			Resources: []string{"targetledgers"}, Scope: new(admissionv1.NamespacedScope),
		},
	}}
	entry.NamespaceSelector = &metav1.LabelSelector{
		MatchLabels: map[string]string{corev1.LabelMetadataName: b.Namespace},
	}
	entry.MatchConditions = []admissionv1.MatchCondition{
		{Name: "is-probe", Expression: fmt.Sprintf("request.dryRun && request.name == %q", probeName)},
	}
	return entry
}

// selection is a bound Service's selector, in JSON.
type selection struct{ namespace, labels string }

func (b *Barrier) selectors(ctx context.Context) ([]selection, error) {
	var bindings v1beta1.TargetBindingList
	if err := b.Client.List(ctx, &bindings, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	found := map[selection]bool{}
	for i := range bindings.Items {
		binding := &bindings.Items[i]
		owner, _ := source.OwnerOf(binding)
		// A cluster needs these two in order to start Hawser.
		exempt := binding.Namespace == b.Namespace || binding.Namespace == metav1.NamespaceSystem
		if binding.DeletionTimestamp != nil || exempt || !b.Served(binding.Namespace, owner.Kind) {
			continue
		}
		var service corev1.Service
		key := client.ObjectKey{Namespace: binding.Namespace, Name: binding.Spec.Service.Name}
		if err := b.Client.Get(ctx, key, &service, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		selectors, err := b.selectorsOf(ctx, rollout.Binding{TargetBinding: binding, Service: &service})
		if err != nil {
			return nil, err
		}
		for _, selector := range selectors {
			if len(selector) > 0 {
				labels, _ := json.Marshal(selector) // A map of strings always has an encoding.
				found[selection{binding.Namespace, string(labels)}] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b selection) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.labels, b.labels))
	}), nil
}

// selectorsOf returns a binding's selector. If that has lost the pods which are in the pool, their labels count too.
func (b *Barrier) selectorsOf(ctx context.Context, binding rollout.Binding) ([]map[string]string, error) {
	if binding.HasNoPool() {
		return nil, nil
	}
	selectors := []map[string]string{binding.Service.Spec.Selector}
	if !binding.Strands() {
		return selectors, nil
	}
	gated, err := rollout.Gated(ctx, b.Client, binding.Namespace)
	for _, pod := range gated {
		if binding.Gates(&pod) {
			labels := maps.Clone(pod.Labels)
			maps.DeleteFunc(labels, func(key, _ string) bool {
				return key == annotation.Gated || slices.Contains(resolve.RevisionLabels, key)
			})
			selectors = append(selectors, labels)
		}
	}
	return selectors, err
}

// barrierEntry is the main entry, narrowed to some selectors and failing closed.
func barrierEntry(main admissionv1.MutatingWebhook, index int, selected []selection) admissionv1.MutatingWebhook {
	byNamespace := map[string][]json.RawMessage{}
	for _, s := range selected {
		byNamespace[s.namespace] = append(byNamespace[s.namespace], json.RawMessage(s.labels))
	}
	// Names and labels have only characters for which JSON and CEL agree.
	table, _ := json.Marshal(byNamespace)
	const matches = "has(object.metadata.labels) && %s[request.namespace].exists(selector, " +
		"selector.all(key, key in object.metadata.labels && object.metadata.labels[key] == selector[key]))"

	entry := *main.DeepCopy()
	entry.Name, entry.FailurePolicy = fmt.Sprint(index, BarrierDomain), new(admissionv1.Fail)
	entry.MatchConditions = []admissionv1.MatchCondition{{Name: "is-bound", Expression: fmt.Sprintf(matches, table)}}
	entry.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{
			Key:      corev1.LabelMetadataName,
			Operator: metav1.LabelSelectorOpIn,
			Values:   slices.Sorted(maps.Keys(byNamespace)),
		},
		{Key: annotation.Rollouts, Operator: metav1.LabelSelectorOpNotIn, Values: []string{
			annotation.RolloutsDisabled, annotation.RolloutsEnabled, annotation.RolloutsRequired,
		}},
	}}
	if to := &entry.ClientConfig; to.Service != nil {
		to.Service.Path = new(RequiredPath)
	} else {
		to.URL = new(strings.TrimSuffix(*to.URL, Path) + RequiredPath)
	}
	return entry
}
