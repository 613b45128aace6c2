package guard

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/model"
)

var (
	// ownLoadBalancer has the annotations that describe the load balancer of a Service of that type, and no other.
	ownLoadBalancer = regexp.MustCompile(`(?i)load-?balancer|^networking\.gke\.io/`)
	// overTLS has the values of appProtocol whose servers expect TLS.
	overTLS = []string{"https", "grpcs", "tls", "wss", "kubernetes.io/wss"}
)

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
		spoken := strings.ToLower(ptr.Deref(port.AppProtocol, ""))
		if pool.ServesHTTP() && port.Port == pool.Port && slices.Contains(overTLS, spoken) {
			return fmt.Errorf(
				"Service %s is refused: its port %d has the appProtocol %s, and backends get plain HTTP; "+
					"name a port for that, or pass TLS through a TCP listener",
				svc.Name,
				port.Port,
				spoken,
			)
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
