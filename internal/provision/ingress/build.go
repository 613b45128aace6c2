package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// The limits of one load balancer.
const (
	// MaxRoutes counts paths, port entries and, with a redirect, the hosts under tls.
	MaxRoutes = 1000
	// MaxSecrets counts TLS Secrets, each of which is read and watched.
	MaxSecrets = 200
)

// Input is everything that a description is made from.
type Input struct {
	// Ingresses are sorted oldest first. There is at least one, and all are in one namespace.
	Ingresses []*networkingv1.Ingress
	Settings  model.Settings
	Objects   model.Objects
	Limits    model.Limits
	// Serving is what the load balancer does now, if it exists. Bad input leaves those parts as they are.
	Serving *model.LoadBalancer
	// Refused has the names of the Ingresses whose paths must answer with an error.
	Refused             map[string]string
	RefusedCertificates model.Refusals
	// Fallback is the pool for the requests that nothing else takes, or nil. FallbackErr is why it cannot be had.
	Fallback    *model.Pool
	FallbackErr error
}

// Build describes the load balancer. It returns nil for one that is past a limit.
func Build(in Input) (*model.LoadBalancer, []model.Problem) {
	b := modelBuilder{
		Input: in, namespace: in.Ingresses[0].Namespace,
		lb:    &model.LoadBalancer{Reading: model.Reading, Settings: in.Settings},
		pools: map[string]model.Pool{}, owners: map[any]string{},
	}
	if b.tooLarge() {
		return nil, b.problems
	}
	isRefused := func(i *networkingv1.Ingress) bool { return in.Refused[i.Name] != "" }
	served := slices.DeleteFunc(slices.Clone(in.Ingresses), isRefused)
	b.forbidPools()
	b.addCertificates()
	b.checkHTTPS(served)
	if in.Limits.NoHTTP != nil {
		b.lb.Settings.SkipHTTP, b.lb.Certificates, b.lb.Settings.CertificateRefs = true, nil, nil
		for _, ingress := range in.Ingresses {
			if !in.Settings.SkipHTTP || len(ingress.Spec.TLS) > 0 {
				b.report(ingress.Name, model.ReasonPath, "the HTTP rules are skipped: %v", in.Limits.NoHTTP)
			}
		}
	}
	if !b.lb.Settings.SkipHTTP || b.lb.ServesHTTPS() {
		b.addDefault(served)
		for _, ingress := range served {
			b.addRules(ingress)
		}
		b.addDeadEnds()
		b.addFallback()
		b.addRedirects()
		b.checkHeaders()
	}
	for _, ingress := range served {
		b.addPorts(ingress, model.TCP)
		b.addPorts(ingress, model.UDP)
	}
	if b.tooLarge() {
		return nil, b.problems
	}

	b.lb.Pools = slices.Collect(maps.Values(b.pools))
	b.lb.Arrange(b.serving().Routes)
	if err := in.Limits.CheckQuota(in.Serving, b.lb); err != nil {
		b.report(in.Ingresses[0].Name, model.ReasonLimit, "%v", err)
		return nil, b.problems
	}
	return b.lb, b.problems
}

type modelBuilder struct {
	Input
	reporter
	namespace string
	lb        *model.LoadBalancer
	pools     map[string]model.Pool
	// owners maps each match and listener to the Ingress that claimed it.
	owners map[any]string
	// dead are the matches whose requests must get an error.
	dead []model.Match
}

func (b *modelBuilder) checkHeaders() {
	asked, isSet := b.Settings.Annotations[annotation.IngressForwarded]
	if b.Limits.ProxyDropsHeaders && b.Settings.ProxyProtocol && b.Settings.Forwarded && isSet {
		b.report(
			asked.Owner,
			model.ReasonConflict,
			"with %s, Octavia adds only X-Forwarded-Proto, and neither X-Forwarded-For nor -Port; "+
				"take the client's address from the PROXY header, or remove that annotation",
			annotation.IngressProxyProtocol,
		)
	}
}

func (b *modelBuilder) serving() *model.LoadBalancer { return cmp.Or(b.Serving, &model.LoadBalancer{}) }

func (b *modelBuilder) tooLarge() bool {
	count, secrets := len(b.lb.Ports), map[string]bool{}
	for _, ingress := range b.Ingresses {
		for _, entry := range ingress.Spec.TLS {
			secrets[entry.SecretName] = true
			if b.Settings.RedirectToHTTPS {
				count += len(entry.Hosts)
			}
		}
		if len(secrets) > MaxSecrets {
			b.report(ingress.Name, model.ReasonLimit, "a load balancer takes at most %d TLS Secrets, "+
				"so nothing is built or changed; split them over several", MaxSecrets)
			return true
		}
		for _, rule := range ingress.Spec.Rules {
			count += len(pathsOf(rule))
		}
		if count > MaxRoutes {
			b.report(ingress.Name, model.ReasonLimit, "a load balancer takes at most %d paths, ports and redirects, "+
				"so nothing is built or changed; split them over several", MaxRoutes)
			return true
		}
	}
	return false
}

func (b *modelBuilder) addCertificates() {
	var names []string
	broken := false
	for _, ingress := range b.Ingresses {
		for _, entry := range ingress.Spec.TLS {
			b.lb.WantsTLS = true
			name := entry.SecretName
			if name == "" || b.Limits.IgnoresSecrets || slices.Contains(names, name) {
				continue
			}
			names = append(names, name)
			fresh, err := model.ReadCertificate(b.Objects, b.RefusedCertificates, b.namespace, name)
			if err == nil {
				b.lb.Certificates = append(b.lb.Certificates, fresh)
				continue
			}
			outcome := "it is not served"
			i := slices.IndexFunc(b.serving().Certificates, func(c model.Certificate) bool { return c.Secret == name })
			if i >= 0 {
				b.lb.Certificates = append(b.lb.Certificates, b.Serving.Certificates[i])
				outcome = "its last good certificate keeps serving"
			} else {
				broken = true
			}
			b.report(ingress.Name, model.ReasonCertificate, "Secret %s: %v; %s", name, err, outcome)
		}
	}
	// A secretName that was changed to one not yet issued must not take the old certificate away.
	if broken {
		for _, old := range model.Renew(b.serving(), b.Objects, b.RefusedCertificates, b.namespace).Certificates {
			if !slices.Contains(names, old.Secret) {
				b.lb.Certificates = append(b.lb.Certificates, old)
			}
		}
	}
	if !b.Limits.TakesRefs {
		b.lb.Settings.CertificateRefs = nil
	}
	if b.Limits.IgnoresARNs {
		b.lb.Settings.CertificateARNs = nil
	} else if len(b.lb.Settings.CertificateARNs) == 0 {
		b.lb.Settings.CertificateARNs = b.Limits.DefaultARNs
	}
}

func outcome(kept bool) string {
	if kept {
		return "it keeps serving as it was"
	}
	return "it is skipped"
}

// claim gives a match or a listener to the first Ingress that asks for it, and reports the others.
func (b *modelBuilder) claim(ingress string, key any, what string) bool {
	owner, taken := b.owners[key]
	switch {
	case !taken:
		b.owners[key] = ingress
	case owner == ingress:
		b.report(ingress, model.ReasonConflict, "%s is listed twice; the first is used", what)
	default:
		b.report(ingress, model.ReasonConflict, "%s is ignored, because the older Ingress %s has it", what, owner)
	}
	return !taken
}

// These backends will never exist, so what served the path before must not go on.
var (
	errResource = errors.New("a resource backend is not supported; name a Service")
	errAction   = errors.New("an action in an annotation is not supported; name a Service")
)

// refusedError is the guard's word on a Service.
type refusedError struct{ error }

// keep carries a pool over from what is serving.
func (b *modelBuilder) keep(backend model.Backend) model.Backend {
	if _, have := b.pools[backend.Pool]; !have {
		b.pools[backend.Pool], _ = b.Serving.Pool(backend.Pool)
	}
	return backend
}

func (b *modelBuilder) httpBackend(written networkingv1.IngressBackend) (model.Backend, error) {
	if written.Service == nil {
		return model.Backend{}, errResource
	}
	if written.Service.Port.Name == "use-annotation" && b.Objects.Service(b.namespace, written.Service.Name) == nil {
		return model.Backend{}, errAction
	}
	port := cmp.Or(written.Service.Port.Name, strconv.Itoa(int(written.Service.Port.Number)))
	return b.backend(model.HTTP, written.Service.Name, port)
}

// backend finds or adds the pool for a Service's port, which is a name or a number.
func (b *modelBuilder) backend(protocol model.Protocol, name, port string) (model.Backend, error) {
	service := b.Objects.Service(b.namespace, name)
	if service == nil {
		return model.Backend{}, fmt.Errorf("Service %s does not exist", name)
	}
	transport := corev1.ProtocolTCP
	if protocol == model.UDP {
		transport = corev1.ProtocolUDP
	}
	// One number can be both a TCP and a UDP port of a Service.
	var usable corev1.Service
	usable.Spec.Ports = slices.DeleteFunc(slices.Clone(service.Spec.Ports), func(p corev1.ServicePort) bool {
		return cmp.Or(p.Protocol, corev1.ProtocolTCP) != transport
	})
	found, missing := resolve.FindPort(&usable, v1beta1.ServiceRef{Port: new(intstr.FromString(port))})
	if missing != nil {
		return model.Backend{}, fmt.Errorf("Service %s has no %s port %s", name, transport, port)
	}
	if b.Limits.NeedsNodePorts && found.NodePort == 0 {
		return model.Backend{}, fmt.Errorf("port %s of Service %s has no node port; set its type to NodePort",
			port, name)
	}
	pool := model.NewPool(protocol, name, found, b.Settings.ProxyProtocol)
	if err := guard.CheckService(service, pool, b.Settings); err != nil {
		return model.Backend{}, refusedError{err}
	}
	b.pools[pool.Key] = pool
	return model.Backend{Pool: pool.Key, Port: port}, nil
}
