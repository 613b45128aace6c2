package model

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/provision/certificate"
)

// Objects finds what a load balancer refers to. Each method returns nil for an object that does not exist.
type Objects interface {
	Service(namespace, name string) *corev1.Service
	Secret(namespace, name string) *corev1.Secret
	ConfigMap(namespace, name string) *corev1.ConfigMap
	// Pods returns those that a Service selects. They may be some minutes old.
	Pods(service *corev1.Service) []corev1.PodSpec
	// StoredCertificates returns the ARNs of a host's certificates in the store of the account that the named
	// credentials are for, the best first. They may be a minute old.
	StoredCertificates(credentials, host string) ([]string, error)
}

// ErrOffline is what Objects that reach no cloud say of its store.
var ErrOffline = errors.New("the cloud is not asked")

// Refusal is why a cloud does not take a certificate.
type Refusal struct {
	Why string    `json:"why"`
	At  time.Time `json:"at"`
}

// Refusals are keyed by the certificates' fingerprints.
type Refusals map[string]Refusal

// ReadCertificate reads a TLS Secret.
func ReadCertificate(objects Objects, refused Refusals, namespace, name string) (Certificate, error) {
	secret := objects.Secret(namespace, name)
	if secret == nil {
		return Certificate{}, errors.New("it does not exist")
	}
	bundle, err := certificate.Parse(secret.Data)
	if err != nil {
		return Certificate{}, err
	}
	if refusal, found := refused[bundle.Fingerprint()]; found {
		return Certificate{}, errors.New(refusal.Why)
	}
	return Certificate{
		Secret: name, Fingerprint: bundle.Fingerprint(), Kind: bundle.Kind(), Hosts: bundle.Hosts(), Bundle: bundle,
	}, nil
}

// Renew returns lb with the present contents of the Secrets that it already serves.
func Renew(lb *LoadBalancer, objects Objects, refused Refusals, namespace string) *LoadBalancer {
	renewed := *lb
	renewed.Certificates = slices.Clone(lb.Certificates)
	for i, old := range renewed.Certificates {
		if fresh, err := ReadCertificate(objects, refused, cmp.Or(old.Namespace, namespace), old.Secret); err == nil {
			fresh.Namespace = old.Namespace
			renewed.Certificates[i] = fresh
		}
	}
	return &renewed
}

// Node is a cluster node, for templates that manage members themselves and for firewalls.
type Node struct {
	Name, Hostname, Address, InstanceID string
	// Eligible says whether such a template should make the node a member.
	Eligible bool
}

// NodeOf describes a node. It reports false for one that has no address yet.
// leavingTaints are those that the configuration adds.
func NodeOf(node *corev1.Node, leavingTaints []string) (Node, bool) {
	addresses := node.Status.Addresses
	if len(addresses) == 0 {
		return Node{}, false
	}
	address := func(kind corev1.NodeAddressType) string {
		i := slices.IndexFunc(addresses, func(a corev1.NodeAddress) bool { return a.Type == kind })
		return addresses[max(0, i)].Address
	}
	id := node.Spec.ProviderID
	return Node{
		Name: node.Name, Hostname: address(corev1.NodeHostName), Address: address(corev1.NodeInternalIP),
		InstanceID: id[strings.LastIndex(id, "/")+1:],
		Eligible:   resolve.NewNode(node, leavingTaints...).Forwards(),
	}, true
}

// NodesOf describes the nodes that have an address, sorted by name.
func NodesOf(all []corev1.Node, leavingTaints []string) []Node {
	var nodes []Node
	for i := range all {
		if node, ok := NodeOf(&all[i], leavingTaints); ok {
			nodes = append(nodes, node)
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}
