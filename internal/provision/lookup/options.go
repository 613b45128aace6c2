package lookup

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// optionsOf returns how a Service's members are reached. A protocol that cannot be had is a fault. Anything else only
// has no effect, and gets a warning.
func (f Finder) optionsOf(
	service *corev1.Service, port corev1.ServicePort, ref Ref, exposure model.Settings,
) (options model.Options, warnings []string, _ *Fault) {
	if ref.Owns {
		options = ref.Options
	}
	if ref.Protocol == model.HTTP {
		asked, err := guard.OptionsOf(service, port, ref.Options, ref.ReadsVersion)
		if err != nil {
			return options, nil, faultf(Unprotected, "%v", err)
		}
		options, warnings = asked.Options, asked.Warnings
	}
	if err := f.checkProtocol(options, exposure); err != nil {
		return options, nil, faultf(Unspoken, "port %d of Service %s: %v", port.Port, service.Name, err)
	}
	lacks := func(feature model.Feature, what string) bool {
		err := f.Limits.Features.Require(feature)
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("%s has no effect for Service %s: %v", what, service.Name, err))
		}
		return err != nil
	}
	if options.TargetType == f.Limits.TargetType ||
		options.TargetType != "" && lacks(model.TargetTypes, "target-type") {
		options.TargetType = ""
	}
	if options.Affinity.By == model.ByCookie && lacks(model.CookieAffinity, "the affinity") {
		options.Affinity = model.Affinity{}
	}
	if options.Affinity.By == "" && service.Spec.SessionAffinity == corev1.ServiceAffinityClientIP &&
		!lacks(model.ClientIPAffinity, "sessionAffinity") {
		options.Affinity.By = model.ByClientIP
	}
	return options, warnings, nil
}

func (f Finder) checkProtocol(options model.Options, exposure model.Settings) (err error) {
	if options.TLS {
		err = f.Limits.Features.Require(model.BackendTLS)
	}
	if options.Version != "" {
		err = cmp.Or(err, f.Limits.Features.Require(model.BackendHTTP2))
	}
	if err == nil && f.Limits.CheckPool != nil {
		return f.Limits.CheckPool(options, exposure)
	}
	return err
}

func (f Finder) needsNodePort(options model.Options) bool {
	if options.TargetType != "" {
		return options.TargetType == model.TargetInstance
	}
	return f.Limits.NeedsNodePorts && !f.Limits.ReachesPods
}
