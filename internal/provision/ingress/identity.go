package ingress

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

// LegacySecretPrefix and a LegacyUID name the Secret in which ingress-terraform kept a state.
const LegacySecretPrefix = "lb-tf-state-"

func groupOf(ingress *networkingv1.Ingress) string {
	group, _, _ := lenient.Lookup(ingress.Annotations, annotation.IngressGroup)
	if group == "" && !keepsItsOwn(ingress) {
		group = groupNameOf(ingress)
	}
	return strings.ToLower(group)
}

// mistypedGroup returns the key that an Ingress has in the place of the group's, or "".
func mistypedGroup(ingress *networkingv1.Ingress) string {
	return settings.Mistyped(ingress.Annotations, annotation.IngressGroup)
}

// groupNameOf returns the AWS Load Balancer Controller's name for the group.
func groupNameOf(ingress *networkingv1.Ingress) string {
	if ingress.Annotations[guard.GroupName] == "" {
		return ""
	}
	return subjectOf(ingress).Foreign(guard.GroupName)
}

// keepsItsOwn reports whether an Ingress has a load balancer to itself. Earlier releases built those in spite of a
// group.name, and joining the group would change the address.
func keepsItsOwn(ingress *networkingv1.Ingress) bool {
	return slices.Contains(provision.Joined(source.Ingress, ingress), ownID(ingress))
}

func ownID(ingress *networkingv1.Ingress) string {
	return model.Hash(ingress.Namespace, "ingress", ingress.Name)
}

// IDOf returns the ID of the load balancer that an Ingress asks for.
func IDOf(ingress *networkingv1.Ingress) string {
	// A slip in the key must not move it to another address.
	if joined := provision.Joined(source.Ingress, ingress); len(joined) == 1 && mistypedGroup(ingress) != "" {
		return joined[0]
	}
	if group := groupOf(ingress); group != "" {
		return model.Hash(ingress.Namespace, "group", group)
	}
	return ownID(ingress)
}

// LegacyUID is the name that ingress-terraform derived from an Ingress's UID.
func LegacyUID(ingress *networkingv1.Ingress) string {
	return "a" + strings.ReplaceAll(string(ingress.UID), "-", "")
}

// NewIdentity names the load balancer of which this is the oldest Ingress. The names follow ingress-terraform,
// whose templates and states use them.
func NewIdentity(oldest *networkingv1.Ingress, clusterName, clusterUID string) model.Identity {
	id := model.Identity{ID: IDOf(oldest), Namespace: oldest.Namespace, Cluster: clusterUID, UID: LegacyUID(oldest)}
	return id.Named("kube_ingress", "Ingress", oldest.Name, groupOf(oldest), clusterName)
}
