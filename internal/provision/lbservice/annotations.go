package lbservice

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

// wishes are what a Service's annotations ask of its own ports. The settings have what concerns the load balancer.
type wishes struct {
	// proxy is empty, model.Proxy or model.ProxyV2.
	proxy     model.Protocol
	readsHTTP bool

	tlsSecret string
	// tlsPorts is empty for all TCP ports.
	tlsPorts []string
	// reencrypts asks for TLS to the members of the ports on which TLS ends.
	reencrypts bool

	options model.Options
	check   model.Check
	// checkPort is a number, or the name of one of the Service's ports.
	checkPort string
	// checksByHTTP means that the path in check counts.
	checksByHTTP bool

	dualStack, keepsAddress bool
}

const nlb, openStack = settings.NLBPrefix, settings.OpenStackPrefix

const keepFloatingIP = openStack + "keep-floatingip"

// readers has the annotations that are no settings. Each sets a wish from its value.
var readers = map[string]func(*wishes, string) error{
	annotation.ServiceTLSSecret: func(w *wishes, name string) error { w.tlsSecret = name; return nil },
	annotation.ServiceTLSPorts:  readTLSPorts,

	nlb + "ssl-ports": readTLSPorts,
	nlb + "type":      oneOf(choices{"external": nil, "nlb": nil, "nlb-ip": targeting(model.TargetIP)}),
	nlb + "nlb-target-type": oneOf(
		choices{"ip": targeting(model.TargetIP), "instance": targeting(model.TargetInstance)},
	),
	nlb + "ip-address-type":  oneOf(choices{"ipv4": nil, "dualstack": func(w *wishes) { w.dualStack = true }}),
	nlb + "proxy-protocol":   oneOf(choices{"*": speaking(model.ProxyV2)}),
	nlb + "backend-protocol": oneOf(choices{"tcp": nil, "http": nil, "ssl": reencrypting, "https": reencrypting}),
	nlb + "healthcheck-path": readCheckPath,
	nlb + "healthcheck-port": readCheckPort,
	nlb + "healthcheck-protocol": oneOf(choices{
		"tcp":   nil,
		"http":  func(w *wishes) { w.checksByHTTP = true },
		"https": func(w *wishes) { w.checksByHTTP, w.check.TLS = true, true },
	}),
	guard.NLBGroupAttributes: readGroupAttributes,
	// Hawser keeps those rules wherever its administrator has allowed that.
	nlb + "manage-backend-security-group-rules": flag(func(*wishes, bool) {}),

	openStack + "proxy-protocol": oneOf(choices{
		"false": nil, "true": speaking(model.Proxy), "v1": speaking(model.Proxy), "v2": speaking(model.ProxyV2),
	}),
	openStack + "x-forwarded-for":       flag(func(w *wishes, on bool) { w.readsHTTP = on }),
	keepFloatingIP:                      flag(func(w *wishes, on bool) { w.keepsAddress = on }),
	openStack + "enable-health-monitor": flag(func(w *wishes, on bool) { w.check.Off = !on }),
}

// choices has what each value of an annotation does. That is nil for one that asks for the usual.
type choices map[string]func(*wishes)

func oneOf(all choices) func(*wishes, string) error {
	return func(w *wishes, value string) error {
		choose, known := all[strings.ToLower(value)]
		if !known {
			return fmt.Errorf("%q is none of %s", value, strings.Join(slices.Sorted(maps.Keys(all)), ", "))
		}
		if choose != nil {
			choose(w)
		}
		return nil
	}
}

func flag(set func(*wishes, bool)) func(*wishes, string) error {
	return func(w *wishes, value string) error {
		on, err := lenient.Bool(value)
		set(w, on)
		return err
	}
}

func targeting(t model.TargetType) func(*wishes) { return func(w *wishes) { w.options.TargetType = t } }
func speaking(p model.Protocol) func(*wishes)    { return func(w *wishes) { w.proxy = p } }
func reencrypting(w *wishes)                     { w.reencrypts = true }

func readTLSPorts(w *wishes, value string) error {
	w.tlsPorts = append(w.tlsPorts, lenient.List(value)...)
	return nil
}

func readCheckPath(w *wishes, path string) error {
	w.check.Path = path
	return config.CheckMonitorPath(path)
}

func readCheckPort(w *wishes, value string) error {
	if value == "traffic-port" {
		return nil
	}
	w.checkPort = value
	return nil
}

func readGroupAttributes(w *wishes, list string) error {
	attributes := guard.AttributesOf(list)
	for name, set := range map[string]func(on bool){
		guard.AttributeKeepsSource: func(on bool) { w.options.KeepsSource = fmt.Sprint(on) },
		guard.AttributeSticky: func(on bool) {
			if on {
				w.options.Affinity.By = model.ByClientIP
			}
		},
		guard.AttributeProxyV2: func(on bool) {
			if on {
				w.proxy = model.ProxyV2
			}
		},
	} {
		if value, listed := attributes[name]; listed {
			on, err := lenient.Bool(value)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			set(on)
		}
	}
	return nil
}

// readWishes reads the annotations that the Service does not waive. own are its settings.
func readWishes(svc *corev1.Service, subject guard.Subject, own model.Settings) (w wishes, _ error) {
	if own.ProxyProtocol {
		w.proxy = model.Proxy
	}
	for _, key := range slices.Sorted(maps.Keys(readers)) {
		value, err := valueOf(svc, subject, key)
		if err == nil && value != "" {
			err = readers[key](&w, value)
		}
		if err != nil {
			return w, fmt.Errorf("annotation %s: %w", key, err)
		}
	}
	switch {
	case own.MonitorPath != "":
		w.check.Path = own.MonitorPath
	case !w.checksByHTTP:
		w.check.Path = ""
	case w.check.Path == "":
		w.check.Path = "/"
	}
	isCheckPort := func(port corev1.ServicePort) bool { return port.Name == w.checkPort }
	if w.checkPort != "" && !slices.ContainsFunc(svc.Spec.Ports, isCheckPort) {
		number, err := lenient.Int(w.checkPort, 1, 65535)
		if err != nil {
			return w, fmt.Errorf("annotation %shealthcheck-port names none of its ports: %w", nlb, err)
		}
		w.check.Port = int32(number)
	}
	for _, name := range w.tlsPorts {
		isNamed := func(port corev1.ServicePort) bool { return isTCP(port) && names(name, port) }
		if name != "*" && !slices.ContainsFunc(svc.Spec.Ports, isNamed) {
			return w, fmt.Errorf("it asks for TLS on port %s, and has no such TCP port", name)
		}
	}
	return w, nil
}

func valueOf(svc *corev1.Service, subject guard.Subject, key string) (string, error) {
	if !settings.HasOurPrefix(key) {
		return subject.Foreign(key), nil
	}
	value, found, err := lenient.Lookup(svc.Annotations, key)
	if found && err == nil && value == "" {
		err = errors.New("it is empty; give it a value, or remove it")
	}
	return value, err
}

func isTCP(port corev1.ServicePort) bool {
	return port.Protocol == "" || port.Protocol == corev1.ProtocolTCP
}

func names(text string, port corev1.ServicePort) bool {
	return text == port.Name || text == fmt.Sprint(port.Port)
}

// endsTLS reports whether the load balancer is to end TLS on a port. own are the Service's settings.
func (w wishes) endsTLS(port corev1.ServicePort, own model.Settings) bool {
	if len(w.tlsPorts) == 0 {
		return isTCP(port) && (w.tlsSecret != "" || len(own.CertificateARNs)+len(own.CertificateRefs) > 0)
	}
	return isTCP(port) &&
		slices.ContainsFunc(w.tlsPorts, func(name string) bool { return name == "*" || names(name, port) })
}
