package gateway

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/settings"
)

// onlyForIngresses are the annotations whose work a Gateway's listeners and routes do.
var onlyForIngresses = []string{annotation.IngressGroup, annotation.IngressTCPConfigMap, annotation.IngressUDPConfigMap}

// readSettings takes the Gateway's own annotations, and those under spec.infrastructure, where people expect them too.
func (d *describer) readSettings() {
	infrastructure := ptr.Deref(d.gateway.Spec.Infrastructure, gatewayv1.GatewayInfrastructure{})
	annotations := map[string]string{}
	maps.Copy(annotations, d.gateway.Annotations)
	var ignored, disputed []string
	for typed, value := range infrastructure.Annotations {
		key := string(typed)
		if own, both := annotations[key]; !both {
			annotations[key] = string(value)
		} else if own != string(value) && guard.LimitsAccess(key) {
			disputed = append(disputed, key)
		}
		if !settings.HasOurPrefix(key) && !guard.Reads(key, string(value)) {
			ignored = append(ignored, key)
		}
	}
	for key := range infrastructure.Labels {
		ignored = append(ignored, string(key))
	}
	for _, key := range onlyForIngresses {
		if _, set := annotations[key]; set {
			delete(annotations, key)
			ignored = append(ignored, key)
		}
	}

	subject := guard.Subject{Kind: guard.Gateway, Name: d.gateway.Name, Annotations: annotations}
	d.settings, d.problems = guard.Settings(
		[]guard.Subject{subject},
		d.record.Serving,
		d.class.Terraform.InternalByDefault,
	)
	d.settings = render.WithDefaults(d.settings, d.class)
	d.noPlainHTTP, d.settings.RedirectToHTTPS = d.settings.SkipHTTP || d.settings.RedirectToHTTPS, false
	if err := subject.CheckProtections(); err != nil {
		d.unprotected = fmt.Errorf("Gateway %s is refused: %w", d.gateway.Name, err)
		d.report(model.ReasonProtection, "%v", d.unprotected)
	}
	for _, key := range slices.Sorted(slices.Values(disputed)) {
		d.settings.Unsafe = true
		d.report(model.ReasonAnnotation, "annotation %s has another value under spec.infrastructure; keep one", key)
	}
	if len(ignored) > 0 {
		slices.Sort(ignored)
		d.report(model.ReasonIgnored, "these annotations and labels have no effect on a Gateway's load balancer: %s",
			strings.Join(ignored, ", "))
	}
}

func (d *describer) tenant() guard.Tenant {
	return guard.Tenant{
		Policy: d.renderer.Config.Policy, Namespace: d.gateway.Namespace, Class: d.class, Address: d.record.Outputs.IP,
	}
}

// exposureOf returns the settings as they hold for one route, which is on plain HTTP only if one of its listeners is.
func (d *describer) exposureOf(a *attachedRoute) model.Settings {
	exposure := d.settings
	isPlain := func(l *listener) bool { return l.Protocol == gatewayv1.HTTPProtocolType }
	exposure.SkipHTTP = !slices.ContainsFunc(a.listeners, isPlain)
	return exposure
}

// checkRoute says why no request may reach a route's backends.
func (d *describer) checkRoute(a *attachedRoute) error {
	if d.unprotected != nil {
		return d.unprotected
	}
	subject := guard.Subject{Kind: string(a.kind), Name: a.GetName(), Annotations: a.GetAnnotations()}
	if err := subject.Check(d.exposureOf(a)); err != nil {
		return fmt.Errorf("the route is refused: %w", err)
	}
	return nil
}

var errPlainHTTP = errors.New("an annotation of the Gateway asks for no plain HTTP, or for a redirect to HTTPS; " +
	"remove it, and attach only a route with a RequestRedirect to the HTTP listener")

func gatewayTargets(gateway *gatewayv1.Gateway) []model.Served {
	return []model.Served{
		{Kind: guard.Gateway, Namespace: gateway.Namespace, Name: gateway.Name, Labels: gateway.Labels},
		{Kind: "GatewayClass", Name: string(gateway.Spec.GatewayClassName)},
	}
}

// targets lists the route and its Services.
func (r route) targets() []model.Served {
	all := []model.Served{{Kind: string(r.kind), Namespace: r.GetNamespace(), Name: r.GetName(), Labels: r.GetLabels()}}
	for _, key := range r.services() {
		all = append(all, model.Served{Kind: "Service", Namespace: key.Namespace, Name: key.Name})
	}
	return all
}
