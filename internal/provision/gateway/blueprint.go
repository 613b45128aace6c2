package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/settings"
	"hawser.dev/hawser/internal/provision/state"
)

// fault is why a condition is not as it should be. Its reason is one of the specification's.
type fault struct{ reason, message string }

func faultf[R ~string](reason R, format string, args ...any) *fault {
	return &fault{string(reason), fmt.Sprintf(format, args...)}
}

// findings are what describing a Gateway showed. Its status and that of its routes are made from them.
type findings struct {
	// refusal is why the Gateway is not accepted. Nothing is built or changed then.
	refusal *fault
	// described means that the rest is known.
	described bool
	listeners []*listener
	attached  []*attachedRoute
	policies  []*tlsPolicy
	// wanted is nil if no load balancer could be described.
	wanted *model.LoadBalancer
	// problems have no condition, and become events.
	problems []model.Problem
}

// describer turns one Gateway into a model.
type describer struct {
	*input
	*findings
	renderer *render.Renderer
	objects  model.Objects
	record   *state.Record
	// serving is empty for a load balancer that does not exist yet.
	serving *model.LoadBalancer

	class    config.Class
	settings model.Settings
	limits   model.Limits
	// unprotected is set if the Gateway asks for a protection that it cannot have. No request is forwarded then.
	unprotected error
	// noPlainHTTP means that an annotation asks for none, whatever the listeners are.
	noPlainHTTP bool
	// notFound and failed are the pools that answer 404 and 500. Each is nil where there is none.
	notFound, failed *model.Pool
	// certificates are those that the listeners name.
	certificates map[string]model.Certificate
	secrets      map[types.NamespacedName]bool
	// foundARNs are by the hostname of a listener that names no certificate.
	foundARNs map[string]string
	// interim means that the description is about to change with no edit by anyone.
	interim bool
}

func newDescriber(r *render.Renderer, in *input, objects model.Objects, record *state.Record) *describer {
	return &describer{
		input: in, findings: &findings{}, renderer: r, objects: objects, record: record,
		serving: cmp.Or(record.Serving, &model.LoadBalancer{}), certificates: map[string]model.Certificate{},
		secrets: map[types.NamespacedName]bool{}, foundARNs: map[string]string{},
	}
}

// blueprint works out what a run is made from. There are findings with or without an error.
func blueprint(
	r *render.Renderer, in *input, objects model.Objects, record *state.Record,
) (*state.Blueprint, *findings, error) {
	d := newDescriber(r, in, objects, record)
	if err := d.checkUnread(); err != nil {
		return nil, d.findings, err
	}
	if err := d.checkClass(); err != nil {
		return nil, d.findings, err
	}
	b, refusal := d.chooseModule()
	if refusal == nil {
		refusal = d.checkSpec()
	}
	if refusal == nil {
		refusal = d.checkAccess()
	}
	if refusal != nil {
		d.refusal = refusal
		return nil, d.findings, notBuilt("%s; nothing is built or changed until that is fixed", refusal.message)
	}

	d.readListenersAndRoutes()
	if record.Serving == nil && !slices.ContainsFunc(d.listeners, (*listener).usable) {
		return nil, d.findings, notBuilt("nothing is built, since no listener can be served; their conditions say why")
	}
	lb, err := d.fitIntoLimits()
	if err != nil {
		return nil, d.findings, problem.Errorf(
			problem.Invalid,
			model.ReasonLimit,
			"nothing is built or changed: %v",
			err,
		)
	}
	d.wanted, b.LoadBalancer = lb, lb
	b.Hold = guard.HoldUpgrade(record.Serving, lb, record.Outputs.Address())
	b.Interim = d.interim || slices.ContainsFunc(d.listeners, func(l *listener) bool { return l.waitsForPort })
	return b, d.findings, nil
}

// asBuilt implements provision.Snapshot.AsBuilt.
func asBuilt(r *render.Renderer, in *input, objects model.Objects, record *state.Record) *model.LoadBalancer {
	d := newDescriber(r, in, objects, record)
	limits, err := r.Limits(record.Blueprint)
	if err != nil || d.checkUnread() != nil {
		return nil
	}
	limits.Quota = nil
	d.class, d.limits = record.Blueprint.Class, limits
	d.readSettings()
	d.readListenersAndRoutes()
	lb, _ := d.fitIntoLimits() // blueprint reports one that is too large.
	return lb
}

func (d *describer) readListenersAndRoutes() {
	d.readListeners()
	d.findFallbacks()
	for _, r := range d.routes {
		d.attached = append(d.attached, d.attach(r))
	}
	d.described = true
}

func notBuilt(format string, args ...any) error {
	return problem.Errorf(problem.Invalid, model.ReasonNotBuilt, format, args...)
}

func (d *describer) report(reason, format string, args ...any) {
	found := model.Problem{Owner: d.gateway.Name, Reason: reason, Message: fmt.Sprintf(format, args...)}
	d.problems = append(d.problems, found)
}

// checkUnread holds every change while a namespace cannot be read that something serves from. Its routes and grants
// would look deleted.
func (d *describer) checkUnread() error {
	used := []string{d.gateway.Namespace}
	for _, owner := range ownersIn(d.serving) {
		used = append(used, namespaceOfOwner(owner))
	}
	for _, pool := range d.serving.Pools {
		for _, feed := range pool.Feeds() {
			used = append(used, feed.Namespace)
		}
	}
	for _, certificate := range d.serving.Certificates {
		used = append(used, certificate.Namespace)
	}
	for _, namespace := range used {
		if err := d.unread[namespace]; err != nil {
			return problem.Errorf(problem.Retry, "ReadFailed", "%v; nothing is changed until it can be read", err)
		}
	}
	return nil
}

// checkClass lets a Gateway whose class has been deleted go on as that class built it.
func (d *describer) checkClass() error {
	name := string(d.gateway.Spec.GatewayClassName)
	switch {
	case d.input.class != nil:
	case d.record.Blueprint == nil || d.record.Blueprint.ClassName != name:
		return problem.Errorf(problem.Wait, reasonClassMissing,
			"the class %q of Gateway %s does not exist, so its load balancer stays as it is", name, d.gateway.Name)
	default:
		d.report(reasonClassMissing, "the class %q does not exist; the Gateway is served as it was under that", name)
	}
	return nil
}

const reasonClassMissing = "ClassMissing"

// chooseModule reads the class and the annotations, which decide what builds the load balancer and what that can do.
func (d *describer) chooseModule() (*state.Blueprint, *fault) {
	b, err := d.renderer.NewBlueprint(string(d.gateway.Spec.GatewayClassName), d.record.Blueprint)
	if err != nil {
		return nil, faultf(gatewayv1.GatewayReasonInvalidParameters, "%v", err)
	}
	d.class = b.Class
	d.readSettings()
	if d.settings.Unsafe {
		var why []string
		for _, p := range d.problems {
			why = append(why, p.Message)
		}
		return nil, faultf(gatewayv1.GatewayReasonInvalid,
			"an annotation that limits access is unreadable (%s)", strings.Join(why, "; "))
	}
	choice := render.TemplateChoice{Namespace: d.gateway.Namespace, Name: d.settings.Template}
	if d.input.class == nil {
		b.Template = d.record.Blueprint.Template // The class may have named it.
		d.limits, err = d.renderer.Limits(b)
	} else {
		d.limits, err = loadTemplate(d.renderer, b, d.input.class, choice, d.objects)
	}
	if err != nil {
		return nil, faultf(gatewayv1.GatewayReasonInvalidParameters, "%v", err)
	}
	return b, nil
}

// loadTemplate gives a blueprint its template: the one that choice names, or else the class's.
func loadTemplate(
	r *render.Renderer, b *state.Blueprint, class *gatewayv1.GatewayClass, choice render.TemplateChoice,
	objects model.Objects,
) (limits model.Limits, err error) {
	if ref := class.Spec.ParametersRef; ref != nil && choice.Name == "" {
		choice.Parameters, err = r.CheckParameters(render.Parameters{
			Class: "GatewayClass " + class.Name, Group: string(ref.Group), Kind: string(ref.Kind),
			Namespace: string(ptr.Deref(ref.Namespace, "")), Name: ref.Name,
		})
		if err != nil {
			return limits, err
		}
	}
	b.Template, err = r.Template(choice, b.Class, objects)
	if err != nil {
		return limits, err
	}
	return r.Limits(b)
}

// checkSpec refuses what applies to the whole Gateway and cannot be done.
func (d *describer) checkSpec() *fault {
	spec := d.gateway.Spec
	switch {
	case spec.Infrastructure != nil && spec.Infrastructure.ParametersRef != nil:
		return faultf(gatewayv1.GatewayReasonInvalidParameters,
			"spec.infrastructure.parametersRef is not supported; use annotations, or the class's parameters")
	case spec.TLS != nil && spec.TLS.Backend != nil:
		return faultf(
			gatewayv1.GatewayReasonInvalid,
			"spec.tls.backend is not supported: Hawser shows backends no certificate",
		)
	case len(spec.Addresses) > 1:
		return faultf(gatewayv1.GatewayReasonUnsupportedAddress, "a load balancer has one address; list only one")
	case len(spec.Addresses) == 1:
		return d.takeAddress(spec.Addresses[0])
	}
	return nil
}

// checkAccess refuses what the policy does not allow, and a new Gateway that would lack a protection.
func (d *describer) checkAccess() *fault {
	if refused := d.tenant().CheckNames(d.settings); refused != nil {
		return faultf(gatewayv1.GatewayReasonInvalid, "%s", refused.Message)
	}
	if d.unprotected != nil && d.record.Serving == nil {
		return faultf(gatewayv1.GatewayReasonInvalid, "%v", d.unprotected)
	}
	return nil
}

// takeAddress makes an address in the spec the floating IP.
func (d *describer) takeAddress(address gatewayv1.GatewaySpecAddress) *fault {
	const reason = gatewayv1.GatewayReasonUnsupportedAddress
	internal, annotated := d.settings.Annotations[annotation.IngressInternal]
	switch {
	case d.limits.NoAddress != nil:
		return faultf(reason, "%v; remove spec.addresses", d.limits.NoAddress)
	case ptr.Deref(address.Type, gatewayv1.IPAddressType) != gatewayv1.IPAddressType:
		return faultf(reason, "spec.addresses takes only an IPAddress, which is an existing floating IP")
	case address.Value == "":
		return nil
	case annotated && d.settings.Internal:
		return faultf(
			reason,
			"spec.addresses names a floating IP, and %s makes the Gateway internal; remove one of the two",
			cmp.Or(internal.Foreign, annotation.IngressInternal),
		)
	}
	if err := settings.Set(&d.settings, annotation.IngressFloatingIP, address.Value); err != nil {
		return faultf(reason, "spec.addresses: %v", err)
	}
	return nil
}

// findFallbacks finds the pools that stand in for a cloud's fixed replies.
func (d *describer) findFallbacks() {
	servesHTTP := func(l *listener) bool { return l.usable() && l.routeKind() == HTTPRoute }
	if !d.limits.NeedsFallback || !slices.ContainsFunc(d.listeners, servesHTTP) {
		return
	}
	var notFoundErr, failedErr error
	d.notFound, notFoundErr = render.Fallback(d.class, d.objects)
	d.failed, failedErr = render.ErrorFallback(d.class, d.objects)
	if err := cmp.Or(notFoundErr, failedErr); err != nil {
		d.report(model.ReasonBackend, "the configuration's fallback-service: %v; its errors are 503s meanwhile", err)
	}
}
