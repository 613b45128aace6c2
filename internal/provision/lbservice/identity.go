package lbservice

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

func groupOf(svc *corev1.Service) string {
	group, _, _ := lenient.Lookup(svc.Annotations, annotation.IngressGroup)
	return strings.ToLower(group)
}

// IDOf returns the ID of the load balancer that a Service asks for.
func IDOf(svc *corev1.Service) string {
	// A slip in the key must not move it to another address.
	joined := provision.Joined(kind, svc)
	if len(joined) == 1 && settings.Mistyped(svc.Annotations, annotation.IngressGroup) != "" {
		return joined[0]
	}
	if group := groupOf(svc); group != "" {
		return model.Hash(svc.Namespace, "service group", group)
	}
	return model.Hash(svc.Namespace, "service", svc.Name)
}

// newIdentity names the load balancer of which this is the oldest Service.
// Its name differs from cloud-provider-openstack's, which would take a load balancer of that name for its own.
func newIdentity(oldest *corev1.Service, clusterName, clusterUID string) model.Identity {
	id := model.Identity{ID: IDOf(oldest), Namespace: oldest.Namespace, Cluster: clusterUID, Kind: string(kind)}
	id.UID = "a" + strings.ReplaceAll(string(oldest.UID), "-", "")
	return id.Named("hawser_service", "Service", oldest.Name, groupOf(oldest), clusterName)
}
