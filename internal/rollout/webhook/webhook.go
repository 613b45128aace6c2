// Package webhook gives new pods a readiness gate and a preStop sleep, and keeps its own serving certificate.
package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/rollout"
)

// Where Handle and HandleRequired are served.
const (
	Path         = "/mutate-pods"
	RequiredPath = "/mutate-pods/required"
)

// Handler protects new pods. It reads only Kubernetes.
type Handler struct {
	Cache  client.Reader
	Clouds cloud.Clouds
	// Served reports whether the engine acts on the bindings of a namespace and source.
	Served func(namespace string, kind source.Kind) bool
	// NativeSleep reports whether the server and every kubelet have the preStop action "sleep".
	NativeSleep func(context.Context) bool
	Events      kube.Events
	warnings    kube.EventDeduper
}

// Handle admits every pod, whatever goes wrong.
func (h *Handler) Handle(ctx context.Context, req admission.Request) admission.Response {
	response, err := h.admit(ctx, req)
	if err != nil {
		// An error in the response would deny the pod, whatever the failure policy.
		return admission.Allowed("").WithWarnings("Hawser could not protect this pod: " + err.Error())
	}
	return response
}

// HandleRequired is for pods that had better wait than start unprotected.
func (h *Handler) HandleRequired(ctx context.Context, req admission.Request) admission.Response {
	response, err := h.admit(ctx, req)
	if err != nil {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	return response
}

func (h *Handler) admit(ctx context.Context, req admission.Request) (_ admission.Response, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			h.Events.Log.Error("the webhook failed", "panic", cause)
			err = errors.New("the webhook failed; see Hawser's log")
		}
	}()
	if req.Kind.Kind == "TargetLedger" && req.Name == probeName {
		return admission.Denied(probeAnswer), nil
	}
	createsPod := req.Operation == admissionv1.Create && req.Kind.Kind == "Pod" && req.SubResource == ""
	if !createsPod || !h.Served(req.Namespace, "") {
		return admission.Allowed(""), nil
	}
	pod := &corev1.Pod{}
	if err := json.Unmarshal(req.Object.Raw, pod); err != nil {
		return admission.Response{}, fmt.Errorf("reading the pod: %w", err)
	}
	if pod.Annotations[corev1.MirrorPodAnnotationKey] != "" {
		return admission.Allowed(""), nil
	}
	bindings, err := rollout.BindingsIn(ctx, h.Cache, req.Namespace)
	if err != nil {
		return admission.Response{}, fmt.Errorf("reading the bindings: %w", err)
	}
	bindings = slices.DeleteFunc(bindings, func(b rollout.Binding) bool { return !h.serves(b) })
	gated, err := rollout.Gated(ctx, h.Cache, req.Namespace)
	if err != nil {
		return admission.Response{}, fmt.Errorf("reading the pod's predecessors: %w", err)
	}
	patch, warnings := h.protect(ctx, pod, bindings, gated)
	// Only the pod's controller sees an admission warning, and people look at events.
	at := slices.IndexFunc(bindings, func(b rollout.Binding) bool { return b.MaySelect(pod) })
	if len(warnings) > 0 && at >= 0 && !ptr.Deref(req.DryRun, false) {
		h.warnings.Warn(h.Events, bindings[at].Service, resolve.ReasonDrainTooShort, strings.Join(warnings, "; "))
	}
	return admission.Patched("", patch...).WithWarnings(warnings...), nil
}

// serves reports whether the engine acts on a binding. Namespaces that opt out never reach the webhook.
func (h *Handler) serves(b rollout.Binding) bool {
	owner, _ := source.OwnerOf(b)
	return h.Served(b.Namespace, owner.Kind)
}

// protect returns the patch for a pod. It sets single fields, so those that this build does not know are kept.
func (h *Handler) protect(
	ctx context.Context, pod *corev1.Pod, bindings []rollout.Binding, gated []corev1.Pod,
) ([]jsonpatch.Operation, []string) {
	var patch []jsonpatch.Operation
	gates := slices.Clone(pod.Spec.ReadinessGates)
	var delay time.Duration
	asks := pod.Labels[annotation.Rollouts] == annotation.RolloutsEnabled
	if asks && len(bindings) == 0 {
		delay = h.longestDelay()
	}
	for _, b := range bindings {
		var needed needs
		switch traits := h.Clouds.TraitsOf(b.TargetBinding); {
		case len(b.Predecessors(pod, gated)) > 0 && b.Status.Mode != v1beta1.ModeNodePort:
			needed = needs{gate: true, sleep: resolve.DrainDelay(b.TargetBinding, traits, b.Status.Balancer)}
		case b.MaySelect(pod):
			needed = needsOf(b, traits, pod)
		case asks && !slices.ContainsFunc(bindings, func(other rollout.Binding) bool { return other.Selects(pod) }):
			needed.sleep = resolve.DrainDelay(b.TargetBinding, traits, b.Status.Balancer)
		}
		delay = max(delay, needed.sleep)
		gate := corev1.PodReadinessGate{ConditionType: resolve.GateType(b.Name)}
		if needed.gate && !b.HasNoPool() && !slices.Contains(gates, gate) {
			gates = append(gates, gate)
		}
	}
	if len(gates) > len(pod.Spec.ReadinessGates) {
		// A pod that is selected, or has a controller, has labels, so the map exists.
		patch = append(patch, jsonpatch.NewOperation("add", "/spec/readinessGates", gates),
			jsonpatch.NewOperation("add", "/metadata/labels/"+escape(annotation.Gated), "true"))
	}
	if delay <= 0 {
		return patch, nil
	}
	hooks, warnings := addSleep(pod, int64(math.Ceil(delay.Seconds())), h.NativeSleep(ctx))
	return append(patch, hooks...), warnings
}

// longestDelay is for a pod whose load balancer is not known yet.
func (h *Handler) longestDelay() (delay time.Duration) {
	for _, backend := range h.Clouds {
		delay = max(delay, backend.Traits(cloud.Ref{}).DrainDelay(""))
	}
	return delay
}
