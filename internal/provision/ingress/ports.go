package ingress

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

// addPorts reads an Ingress's ConfigMap of `listener port: service:port` entries.
func (b *modelBuilder) addPorts(ingress *networkingv1.Ingress, protocol model.Protocol) {
	key := annotation.IngressTCPConfigMap
	if protocol == model.UDP {
		key = annotation.IngressUDPConfigMap
	}
	name, _, err := lenient.Lookup(ingress.Annotations, key)
	if written := settings.Mistyped(ingress.Annotations, key); written != "" {
		err = fmt.Errorf("it is written as %s", written)
	}
	if name == "" && err == nil {
		return
	}
	if b.Limits.NoPorts != nil {
		b.report(ingress.Name, model.ReasonPort, "annotation %s is ignored: %v", key, b.Limits.NoPorts)
		return
	}
	configMap := b.Objects.ConfigMap(b.namespace, name)
	if err == nil && configMap == nil {
		err = fmt.Errorf("ConfigMap %s does not exist", name)
	}
	if err != nil {
		b.report(ingress.Name, model.ReasonPort, "annotation %s: %v; its listeners stay as they were", key, err)
		for _, old := range b.serving().Ports {
			_, taken := b.owners[old.Key()]
			if old.Protocol == protocol && old.Owner == ingress.Name && !taken && !b.lb.Forbidden[old.Backend.Pool] {
				b.owners[old.Key()] = ingress.Name
				b.keep(old.Backend)
				b.lb.Ports = append(b.lb.Ports, old)
			}
		}
		return
	}

	for _, entry := range slices.Sorted(maps.Keys(configMap.Data)) {
		place := fmt.Sprintf("entry %q of ConfigMap %s", entry, name)
		number, err := lenient.Int(entry, 1, 65535)
		if err == nil && protocol == model.TCP && (number == 80 || number == 443) {
			err = errors.New("ports 80 and 443 belong to the HTTP listeners")
		}
		if err != nil {
			b.report(ingress.Name, model.ReasonPort, "%s: %v; it is skipped", place, err)
			continue
		}
		port := model.Port{Protocol: protocol, Port: number, Owner: ingress.Name}
		if len(b.lb.Ports) > MaxRoutes {
			continue
		}
		claimed := b.claim(ingress.Name, port.Key(), place)
		if !claimed {
			continue
		}
		service, servicePort, err := parsePortEntry(configMap.Data[entry], ingress.Namespace)
		if err == nil {
			port.Backend, err = b.backend(ingress.Name, protocol, service, servicePort)
		}
		if err != nil {
			i := slices.IndexFunc(b.serving().Ports, func(p model.Port) bool { return p.Key() == port.Key() })
			kept := i >= 0 && b.mayKeep(b.Serving.Ports[i].Backend, err)
			b.report(ingress.Name, model.ReasonPort, "%s: %v; %s", place, err, outcome(kept))
			if !kept {
				continue
			}
			port.Backend = b.keep(b.Serving.Ports[i].Backend)
		}
		b.lb.Ports = append(b.lb.Ports, port)
	}
}

func parsePortEntry(value, namespace string) (service, port string, err error) {
	parts := strings.Split(lenient.Word(value), ":")
	if len(parts) > 2 {
		return "", "", fmt.Errorf("%q has more than service:port; PROXY is set by the annotation %s",
			value, annotation.IngressProxyProtocol)
	}
	if len(parts) < 2 {
		return "", "", fmt.Errorf("%q is not of the form service:port", value)
	}
	service, port = strings.ToLower(lenient.Trim(parts[0])), strings.ToLower(lenient.Word(parts[1]))
	if other, name, qualified := strings.Cut(service, "/"); qualified {
		if other != namespace {
			return "", "", fmt.Errorf("%q names a Service outside the Ingress's namespace", value)
		}
		service = name
	}
	if number, err := lenient.Int(port, 1, 65535); err == nil {
		port = strconv.Itoa(number)
	}
	if len(validation.IsDNS1123Label(service))+len(validation.IsDNS1123Label(port)) > 0 {
		return "", "", fmt.Errorf("%q is not of the form service:port", value)
	}
	return service, port, nil
}
