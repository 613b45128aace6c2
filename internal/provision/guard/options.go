package guard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/model"
)

// optionReaders has the annotations of other controllers that set a pool's options, on an Ingress or on a Service.
// None of them turns TLS off again, so the more careful of the two decides.
var optionReaders = map[string]func(*model.Options, string) error{
	albPrefix + "backend-protocol": oneOf(map[string]model.Options{"HTTP": {}, "HTTPS": {TLS: true}}),
	albPrefix + "backend-protocol-version": oneOf(map[string]model.Options{
		"HTTP1": {}, "HTTP2": {Version: model.HTTP2}, "GRPC": {Version: model.GRPC},
	}),
	albPrefix + "target-type": oneOf(map[string]model.Options{
		"ip": {TargetType: model.TargetIP}, "instance": {TargetType: model.TargetInstance},
	}),
	targetGroupAttributes: readStickiness,
	NginxPrefix + "backend-protocol": oneOf(map[string]model.Options{
		"HTTP": {}, "HTTPS": {TLS: true}, "GRPC": {Version: model.GRPC}, "GRPCS": {TLS: true, Version: model.GRPC},
	}),
	NginxPrefix + "affinity": oneOf(map[string]model.Options{"cookie": {Affinity: model.Affinity{By: model.ByCookie}}}),
}

// appProtocols are the values of a Service's appProtocol that ask for more than plain HTTP/1.1.
var appProtocols = map[string]model.Options{
	"https": {TLS: true}, "tls": {TLS: true}, "wss": {TLS: true}, "kubernetes.io/wss": {TLS: true},
	"grpcs": {TLS: true, Version: model.GRPC}, "grpc": {Version: model.GRPC},
	"kubernetes.io/h2c": {Version: model.HTTP2}, "h2c": {Version: model.HTTP2}, "http2": {Version: model.HTTP2},
}

// overlaid returns base with what top asks for.
func overlaid(base, top model.Options) model.Options {
	return model.Options{
		TLS: base.TLS || top.TLS, CA: cmp.Or(top.CA, base.CA), Version: cmp.Or(top.Version, base.Version),
		TargetType: cmp.Or(top.TargetType, base.TargetType), Affinity: cmp.Or(top.Affinity, base.Affinity),
	}
}

func oneOf(meanings map[string]model.Options) func(*model.Options, string) error {
	return func(options *model.Options, value string) error {
		for word, meaning := range meanings {
			if strings.EqualFold(word, value) {
				*options = overlaid(*options, meaning)
				return nil
			}
		}
		return fmt.Errorf("%q is none of %s", value, strings.Join(slices.Sorted(maps.Keys(meanings)), ", "))
	}
}

func readStickiness(options *model.Options, value string) error {
	attributes := AttributesOf(value)
	enabled, err := lenient.Bool(cmp.Or(attributes[stickinessEnabled], "false"))
	if err != nil || !enabled {
		return err
	}
	if kind := cmp.Or(attributes[stickinessType], "lb_cookie"); kind != "lb_cookie" {
		return fmt.Errorf("%s is %s, and only lb_cookie is supported", stickinessType, kind)
	}
	options.Affinity = model.Affinity{By: model.ByCookie}
	if seconds, set := attributes[stickinessSeconds]; set {
		const week = 7 * 24 * 60 * 60
		options.Affinity.Seconds, err = lenient.Int(seconds, 1, week)
	}
	return err
}

// Asked is what annotations ask of a pool.
type Asked struct {
	model.Options
	// Warnings are about the values that have no effect.
	Warnings []string
}

// Options returns what the subject's annotations ask of the pools that it uses. Only an unreadable protocol is an
// error, since that may be meant to ask for TLS.
func (s Subject) Options() (asked Asked, _ error) {
	active := foreignOf(s).active
	for _, key := range slices.Sorted(maps.Keys(optionReaders)) {
		if active[key] == "" {
			continue
		}
		read := asked.Options
		err := optionReaders[key](&read, active[key])
		if err == nil {
			asked.Options = read
			continue
		}
		err = fmt.Errorf("annotation %s of %s %s: %w", key, s.Kind, s.Name, err)
		if strings.Contains(key, "backend-protocol") {
			return asked, err
		}
		asked.Warnings = append(asked.Warnings, err.Error()+"; it has no effect")
	}
	return asked, nil
}

// OptionsOf adds what a Service asks for to what a route does. Ingress controllers send HTTP/1.1 to a port that names
// HTTP/2 without TLS, so that counts only with readsVersion.
func OptionsOf(svc *corev1.Service, port corev1.ServicePort, route model.Options, readsVersion bool) (Asked, error) {
	named := appProtocols[strings.ToLower(ptr.Deref(port.AppProtocol, ""))]
	if !readsVersion && !named.TLS {
		named.Version = ""
	}
	asked, err := Subject{Kind: service, Name: svc.Name, Annotations: svc.Annotations}.Options()
	asked.Options = overlaid(overlaid(named, route), asked.Options)
	return asked, err
}
