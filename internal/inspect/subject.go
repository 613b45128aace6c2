package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/provision/gateway"
	"hawser.dev/hawser/internal/provision/ingress"
)

var bindingKind = v1beta1.GroupVersion.WithKind("TargetBinding")

// errNoSubject is what Explain words for the object that was asked about.
var errNoSubject = apierrors.NewNotFound(schema.GroupResource{}, "")

// KindNamed returns the kind that kubectl would take a word for: a singular, plural or short name, with or
// without its group and version.
func (s *Installation) KindNamed(word string) (schema.GroupVersionKind, error) {
	word = strings.ToLower(word)
	switch word {
	case "tb", "targetbinding", "targetbindings", "targetbinding.hawser.dev":
		// A binding that an annotation asks for can be explained before Hawser's CRD is installed.
		return bindingKind, nil
	case "tgb":
		word = "targetgroupbindings"
	}
	server := memory.NewMemCacheClient(s.Kube.Discovery())
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(server), server, func(string) {})
	versioned, unversioned := schema.ParseResourceArg(word)
	if versioned != nil {
		kind, err := mapper.KindFor(*versioned)
		if err == nil {
			return kind, nil
		}
	}
	kind, err := mapper.KindFor(unversioned.WithVersion(""))
	if meta.IsNoMatchError(err) {
		return kind, fmt.Errorf("the cluster has no kind %q; kubectl api-resources lists the names", word)
	}
	return kind, err
}

// subject is the object that is explained, as what it has to do with bindings and pods.
type subject struct {
	// services are those that it is, or is behind. Their bindings are its own.
	services []string
	// binding is its name, if it is a binding. That may be one which only a ledger remembers.
	binding string
	// owns, if set, picks its other bindings.
	owns func(*v1beta1.TargetBinding) bool
	// source is set if it generates bindings.
	source source.Owner
	// pods, unless nil, are the only ones to follow.
	pods map[string]bool

	findings []Finding
	// unbound is what to say if it has no binding.
	unbound Finding
}

func (s subject) uses(b *v1beta1.TargetBinding) bool {
	return slices.Contains(s.services, b.Spec.Service.Name) || s.owns != nil && s.owns(b)
}

// suffers reports whether a fault is the subject's own, or that of a source of its bindings.
func (s subject) suffers(f fault, bindings []*v1beta1.TargetBinding) bool {
	return f.Owner == s.source || slices.Contains(s.services, f.service) ||
		slices.ContainsFunc(bindings, func(b *v1beta1.TargetBinding) bool { return sourceOf(b) == f.Owner })
}

func (s subject) hasPod(name string) bool { return s.pods == nil || s.pods[name] }

func (s subject) follows(p Path, mode v1beta1.Mode) bool {
	// In NodePort mode any node may lead to the pods.
	isNode := p.Pod == "" && (p.Node != "" || p.Health == "")
	return s.hasPod(p.Pod) || mode == v1beta1.ModeNodePort && isNode
}

func sourceOf(b *v1beta1.TargetBinding) source.Owner {
	owner, _ := source.OwnerOf(b)
	return ownerKey(owner)
}

// subjectOf reads the object. Its error is a NotFound if there is no such object.
func (inv *inventory) subjectOf(
	ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey,
) (subject, error) {
	switch kind.GroupKind() {
	case bindingKind.GroupKind():
		s := subject{binding: key.Name, owns: func(b *v1beta1.TargetBinding) bool { return b.Name == key.Name }}
		if !inv.knowsOf(s, key.Namespace) {
			return subject{}, errNoSubject
		}
		return s, nil
	case source.Service.GVK().GroupKind():
		s := subject{services: []string{key.Name}, unbound: unboundService(key.Namespace, key.Name)}
		if inv.services[key] == nil && !inv.knowsOf(s, key.Namespace) {
			return subject{}, errNoSubject
		}
		inv.addBalancer(ctx, &s, key)
		return s, nil
	case source.TargetGroupBinding.GVK().GroupKind():
		return inv.targetGroupBindingSubject(ctx, key)
	case source.Ingress.GVK().GroupKind():
		return inv.ingressSubject(ctx, key)
	case schema.GroupKind{Kind: "Pod"}:
		return inv.podSubject(ctx, key)
	}
	if kind.Group == gateway.Group {
		return inv.gatewaySubject(ctx, kind, key)
	}
	return inv.workloadSubject(ctx, kind, key)
}

// knowsOf reports whether a binding or a ledger has to do with the subject.
func (inv *inventory) knowsOf(s subject, namespace string) bool {
	concerned := func(r remnant) bool { return s.concerns(r, nil) }
	return len(inv.sorted(s.uses)) > 0 || slices.ContainsFunc(inv.remnantsIn(namespace), concerned)
}

func unboundService(namespace, name string) Finding {
	const fix = "kubectl -n %s annotate service %s %s=<ARN>; " +
		"a TargetGroupBinding counts only with --target-group-bindings"
	return finding(Failure, "binding", "nothing binds Service %s to a pool", name).
		withFix(fix, namespace, name, annotation.TargetGroup)
}

func (inv *inventory) targetGroupBindingSubject(ctx context.Context, key client.ObjectKey) (subject, error) {
	var t tgb.TargetGroupBinding
	if err := inv.Client.Get(ctx, key, &t); err != nil {
		return subject{}, err
	}
	owner := source.Owner{Kind: source.TargetGroupBinding, NamespacedName: key}
	s := subject{source: owner, unbound: finding(Warning, "binding", "it is being deleted, and has no binding left")}
	s.owns = func(b *v1beta1.TargetBinding) bool {
		return sourceOf(b) == owner || b.Annotations[annotation.ImportedFrom] == key.Name
	}
	switch {
	case t.Generated():
		s.unbound = finding(Warning, "binding",
			"the AWS Load Balancer Controller made it for itself, so Hawser leaves it alone")
	case !inv.serves(access.TargetGroupBindings):
		s.unbound = finding(Failure, "binding", "Hawser does not serve TargetGroupBindings").
			withFix("run it with --target-group-bindings; pass that flag here to see what it would do")
	}
	return s, nil
}

func (inv *inventory) ingressSubject(ctx context.Context, key client.ObjectKey) (subject, error) {
	summaries, err := ingress.Summaries(ctx, inv.Client, key.Namespace)
	if err != nil {
		return subject{}, err
	}
	at := slices.IndexFunc(summaries, func(s ingress.Summary) bool { return s.Name == key.Name })
	if at < 0 {
		// The list is also empty for a caller who may not read it. This says which it is.
		_, err := inv.readObject(ctx, source.Ingress.GVK(), key)
		return subject{}, cmp.Or[error](err, errNoSubject)
	}
	summary := summaries[at]
	s := subject{
		owns: func(b *v1beta1.TargetBinding) bool { return b.Labels[annotation.LoadBalancer] == summary.LoadBalancer },
	}
	if !summary.Served && len(inv.sorted(s.uses)) == 0 {
		s.unbound = finding(Failure, "ingress", "its class is not known to be Hawser's").
			withFix("set spec.ingressClassName to one of Hawser's; kubectl get ingressclasses lists them")
		return s, nil
	}
	for _, f := range faultsOfIngress(summary) {
		s.findings = append(s.findings, f.finding())
	}
	balancer := client.ObjectKey{Namespace: key.Namespace, Name: summary.LoadBalancer}
	s.findings = append(s.findings, inv.balancerFindings(ctx, balancer, "")...)
	s.unbound = finding(Warning, "binding", "its load balancer has no binding").
		withFix("its events say why: kubectl -n %s describe ingress %s", key.Namespace, key.Name)
	return s, nil
}
