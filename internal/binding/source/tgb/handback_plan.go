package tgb

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// Return is one binding's way back to the other controller.
type Return struct {
	// From is nil for a TargetGroupBinding that Hawser has no binding for.
	From *v1beta1.TargetBinding
	// To is the TargetGroupBinding as that controller needs it. It has no UID if it has to be made.
	To *TargetGroupBinding
	// Skip, if set, is why From stays with Hawser.
	Skip string
}

// imported reports whether From is a binding that took a TargetGroupBinding's place, and not one generated from it.
func (r Return) imported() bool {
	return r.From != nil && metav1.HasAnnotation(r.From.ObjectMeta, annotation.ImportedFrom)
}

// Plan covers every TargetGroupBinding, since the other controller will serve them all,
// and the imported bindings of a namespace, or of all.
func (h HandBack) Plan(ctx context.Context, namespace string) ([]Return, error) {
	theirs, ours, err := h.list(ctx)
	if err != nil {
		return nil, err
	}
	var returns []Return
	var errs []error
	generated, existing := map[client.ObjectKey]*v1beta1.TargetBinding{}, map[client.ObjectKey]*TargetGroupBinding{}
	for _, t := range theirs {
		existing[client.ObjectKeyFromObject(&t)] = &t
	}
	covered := map[client.ObjectKey]bool{}
	for _, b := range ours {
		name, imported := b.Annotations[annotation.ImportedFrom]
		if owner, _ := source.OwnerOf(&b); owner.Kind == source.TargetGroupBinding {
			generated[owner.NamespacedName] = &b
		} else if imported && b.DeletionTimestamp == nil && (namespace == "" || b.Namespace == namespace) {
			key := client.ObjectKey{Namespace: b.Namespace, Name: name}
			r := h.planImported(ctx, &b, existing[key])
			returns, covered[key] = append(returns, r), r.Skip == ""
		}
	}
	for _, t := range theirs {
		key := client.ObjectKeyFromObject(&t)
		if t.Generated() || t.gone() || covered[key] && generated[key] == nil {
			continue
		}
		r := Return{From: generated[key], To: &t}
		if err := h.complete(ctx, r); err != nil {
			errs = append(errs, fmt.Errorf("TargetGroupBinding %s: %w", key, err))
		}
		returns = append(returns, r)
	}
	if len(errs) > 0 {
		return nil, fmt.Errorf("nothing was changed, since the other controller could not serve these:\n%w",
			errors.Join(errs...))
	}
	return returns, nil
}

func (h HandBack) list(ctx context.Context) (theirs []TargetGroupBinding, ours []v1beta1.TargetBinding, _ error) {
	namespaces := h.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		var groupBindings TargetGroupBindingList
		if err := h.Client.List(ctx, &groupBindings, client.InNamespace(namespace)); err != nil {
			return nil, nil, fmt.Errorf("listing TargetGroupBindings; is the other controller's CRD installed? %w", err)
		}
		var bindings v1beta1.TargetBindingList
		if err := h.Client.List(ctx, &bindings, client.InNamespace(namespace)); err != nil {
			return nil, nil, fmt.Errorf("listing TargetBindings: %w", err)
		}
		theirs, ours = append(theirs, groupBindings.Items...), append(ours, bindings.Items...)
	}
	return theirs, ours, nil
}

// planImported takes existing, which may be nil, for the work of an earlier run or of a deployment tool.
func (h HandBack) planImported(ctx context.Context, b *v1beta1.TargetBinding, existing *TargetGroupBinding) Return {
	spec := b.Spec
	switch {
	case spec.AWS == nil || spec.Credentials != "":
		return Return{From: b, Skip: "a TargetGroupBinding cannot name its pool or its credentials"}
	case spec.Service.Port == nil:
		return Return{From: b, Skip: "a TargetGroupBinding needs the Service's port; set service.port"}
	case existing != nil && existing.gone():
		return Return{From: b, Skip: "its TargetGroupBinding is being deleted"}
	}
	r := Return{From: b, To: existing}
	if existing == nil {
		r.To = &TargetGroupBinding{
			ObjectMeta: carryOver(b, bindingKind, source.TargetGroupBinding.GVK().GroupKind()),
			Spec: Spec{
				ServiceRef:     ServiceRef{Name: spec.Service.Name, Port: *spec.Service.Port},
				TargetGroupARN: spec.AWS.TargetGroupARN, TargetGroupName: spec.AWS.TargetGroupName,
				RoleARN: spec.AWS.RoleARN, ExternalID: spec.AWS.ExternalID,
				NodeSelector: spec.NodeSelector, Networking: withPorts(spec.Networking()),
			},
		}
		r.To.Name = b.Annotations[annotation.ImportedFrom]
		guardAgainstPruning(&r.To.ObjectMeta)
	}
	if err := h.complete(ctx, r); err != nil {
		return Return{From: b, Skip: err.Error()}
	}
	if pool := b.Status.Pool; pool != "" && pool != r.To.Spec.TargetGroupARN {
		return Return{From: b, Skip: "a TargetGroupBinding for another group has its name"}
	}
	return r
}

// withPorts spells out the default, since the other controller's CRD requires the field.
func withPorts(networking *v1beta1.Networking) *v1beta1.Networking {
	if networking == nil {
		return nil
	}
	networking = networking.DeepCopy()
	for i, rule := range networking.Ingress {
		if len(rule.Ports) == 0 {
			networking.Ingress[i].Ports = []v1beta1.NetworkingPort{{Protocol: "TCP"}}
		}
	}
	return networking
}

// complete fills in what the other controller's webhook would have. That controller cannot do without it.
func (h HandBack) complete(ctx context.Context, r Return) error {
	b, invalid := Binding(r.To)
	if invalid != nil {
		return invalid
	}
	if r.imported() {
		b.Spec.AWS.Region, b.Spec.Ownership = r.From.Spec.AWS.Region, r.From.Spec.Ownership
	}
	arn, info, err := h.describe(ctx, b)
	if err != nil {
		return err
	}
	spec, theirMode := &r.To.Spec, v1beta1.ModePod
	spec.TargetGroupARN, spec.TargetType = arn, "ip"
	spec.IPAddressType, spec.VPCID = strings.ToLower(string(info.Family)), info.Network
	if info.Instances {
		spec.TargetType, theirMode = "instance", v1beta1.ModeNodePort
	} else {
		spec.NodeSelector = nil // Its webhook refuses one, and in mode Pod it means nothing.
	}
	// It reads the protocol only to know whether targets have server IDs.
	if info.QUIC && info.Protocol == corev1.ProtocolUDP {
		spec.TargetGroupProtocol = "QUIC"
	} else if info.QUIC {
		spec.TargetGroupProtocol = "TCP_QUIC"
	}
	// Otherwise it would remove every other cluster's targets.
	spec.MultiCluster = spec.MultiCluster || b.Spec.Ownership != v1beta1.OwnershipExclusive
	if r.From != nil && r.From.Status.Mode != "" && r.From.Status.Mode != theirMode {
		return fmt.Errorf("it is in mode %s, and the other controller would replace all its targets; "+
			"switch it to mode %s first", r.From.Status.Mode, theirMode)
	}
	return nil
}

func (h HandBack) describe(ctx context.Context, b *v1beta1.TargetBinding) (arn string, _ cloud.Info, _ error) {
	ref, _, invalid := h.Clouds.RefOf(b)
	if invalid != nil {
		return "", cloud.Info{}, invalid
	}
	var info cloud.Info
	ask := func() error {
		found := h.Clouds[ref.Cloud].Describe(ctx, []cloud.Ref{ref}, cloud.Brief)[0]
		if found.Err != nil {
			return found.Err
		}
		ref.ID, info = found.ID, found.Info
		return nil
	}
	var err error
	if ref.ID == "" {
		// The answer for a name has only the ID.
		err = patiently(ask)
	}
	if err == nil {
		err = patiently(ask)
	}
	if err == nil && info.Assumed {
		err = problem.Errorf(problem.Denied, problem.ReasonAccessDenied,
			"its group's type is not known; allow your credentials elasticloadbalancing:DescribeTargetGroups")
	}
	return ref.ID, info, err
}
