package lookup

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// checkOf returns a Service's own health check. It is empty where the load balancer's holds. present is the one that
// it has now, which stays if there is an error. asked is the route's.
func (f Finder) checkOf(
	service *corev1.Service,
	port corev1.ServicePort,
	options model.Options,
	lb model.Settings,
	present, asked model.Check,
) (model.Check, error) {
	annotated, err := guard.CheckAskedBy(service)
	switch annotated = cmp.Or(annotated, asked); {
	case err != nil:
		return present, err
	case annotated.Path != "" || lb.MonitorPath != "" || f.Limits.ProbeTimeout == 0 || len(service.Spec.Selector) == 0:
		return annotated, nil
	case options.Version != "": // A probe is HTTP/1.1, and the check would not be.
		return model.Check{}, nil
	}
	var paths []string
	for _, pod := range f.Objects.Pods(service) {
		paths = append(paths, probedPath(pod, port, options.TLS, f.Limits.ProbeTimeout))
	}
	switch paths = slices.Compact(paths); {
	case len(paths) == 0 && present.Lenient:
		return present, nil // It has been scaled to zero.
	// In a rollout that changes the probe, neither path fits all pods.
	case len(paths) != 1 || paths[0] == "":
		return model.Check{}, nil
	}
	return model.Check{Path: paths[0], Lenient: true}, nil
}

// probedPath returns the path of a pod's readiness probe, if that is a GET on the Service's target port with the
// pool's scheme, and is to answer within so many seconds.
func probedPath(pod corev1.PodSpec, port corev1.ServicePort, tls bool, timeout int) string {
	containers := slices.Concat(pod.Containers, pod.InitContainers)
	target := numberOf(cmp.Or(port.TargetPort, intstr.FromInt32(port.Port)), containers)
	for _, container := range containers {
		if container.ReadinessProbe == nil || container.ReadinessProbe.HTTPGet == nil {
			continue
		}
		get := container.ReadinessProbe.HTTPGet
		path := "/" + strings.TrimPrefix(get.Path, "/")
		plain := (get.Scheme == corev1.URISchemeHTTPS) == tls && get.Host == "" && len(get.HTTPHeaders) == 0
		quick := int(container.ReadinessProbe.TimeoutSeconds) <= timeout
		if plain && quick && numberOf(get.Port, containers) == target && config.CheckMonitorPath(path) == nil {
			return path
		}
	}
	return ""
}

// numberOf leaves a name that no container has as it is.
func numberOf(port intstr.IntOrString, containers []corev1.Container) intstr.IntOrString {
	for _, container := range containers {
		for _, declared := range container.Ports {
			if declared.Name != "" && port == intstr.FromString(declared.Name) {
				return intstr.FromInt32(declared.ContainerPort)
			}
		}
	}
	return port
}

// checkOfSplit returns the one check of a split that is one pool. It is empty unless all its Services have the same.
func checkOfSplit(shares []model.Share) model.Check {
	var checks []model.Check
	for _, share := range shares {
		if !share.Fallback {
			checks = append(checks, share.Check)
		}
	}
	if checks = slices.Compact(checks); len(checks) == 1 {
		return checks[0]
	}
	return model.Check{}
}
