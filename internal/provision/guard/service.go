package guard

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/model"
)

// ownLoadBalancer has the annotations that describe the load balancer of a Service of that type, and no other.
var ownLoadBalancer = regexp.MustCompile(`(?i)load-?balancer|^networking\.gke\.io/`)

// CheckService says why a pool's Service would be reached more openly than it asks, or returns nil.
func CheckService(svc *corev1.Service, pool model.Pool, lb model.Settings) error {
	annotations := maps.Clone(svc.Annotations)
	maps.DeleteFunc(annotations, func(key, value string) bool {
		forAnother := svc.Spec.Type == corev1.ServiceTypeLoadBalancer && ownLoadBalancer.MatchString(key)
		// A TCP listener passes the client's own TLS on.
		return forAnother || !pool.ServesHTTP() && asksForBackendTLS(key, value)
	})
	lb.SkipHTTP = lb.SkipHTTP || !pool.ServesHTTP()
	if err := (Subject{Kind: service, Name: svc.Name, Annotations: annotations}).Check(lb); err != nil {
		return fmt.Errorf("Service %s is refused: %w", svc.Name, err)
	}
	for _, port := range svc.Spec.Ports {
		if !pool.ServesHTTP() || port.Port != pool.Port {
			continue
		}
		asked, err := OptionsOf(svc, port, model.Options{}, false)
		if err != nil {
			return err
		}
		if asked.TLS && !pool.TLS {
			return fmt.Errorf("Service %s is refused: it asks for TLS to its port %d", svc.Name, port.Port)
		}
	}
	return nil
}

// CheckAskedBy returns the health check that a Service's annotations name, if any. Another controller's annotation may
// go with a port or with codes that Hawser does not read, so that check is lenient.
func CheckAskedBy(svc *corev1.Service) (model.Check, error) {
	path, own, err := lenient.Lookup(svc.Annotations, annotation.IngressMonitorPath)
	key := annotation.IngressMonitorPath
	if !own && err == nil {
		subject := Subject{Kind: service, Annotations: svc.Annotations}
		path, key, err = foreignOf(subject).valueOf(annotation.IngressMonitorPath)
	}
	if err := cmp.Or(err, config.CheckMonitorPath(path)); err != nil {
		return model.Check{}, fmt.Errorf("annotation %s: %w", key, err)
	}
	return model.Check{Path: path, Lenient: path != "" && !own}, nil
}

// Forbids reports whether a pool that serves has a Service that is refused now. Its requests must stop at once.
// namespace is the load balancer's.
func Forbids(objects model.Objects, namespace string, pool model.Pool, lb model.Settings) bool {
	return slices.ContainsFunc(pool.Feeds(), func(feed model.Feed) bool {
		if feed.Fallback {
			return false
		}
		svc := objects.Service(cmp.Or(feed.Namespace, namespace), feed.Service)
		return svc != nil && CheckService(svc, feed.Pool, lb) != nil
	})
}
