package ingress

import (
	"cmp"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
)

// MaxRoutes bounds one load balancer's paths, port entries and, with a redirect, hosts under tls.
const MaxRoutes = 1000

// Input is everything that a description is made from.
type Input struct {
	// Ingresses are sorted oldest first. There is at least one, and all are in one namespace.
	Ingresses []*networkingv1.Ingress
	Settings  model.Settings
	Objects   model.Objects
	Limits    model.Limits
	Tenant    guard.Tenant
	// Serving is what the load balancer does now, if it exists. Bad input leaves those parts as they are.
	Serving *model.LoadBalancer
	// Refused has the names of the Ingresses whose paths must answer with an error.
	Refused             map[string]string
	RefusedCertificates model.Refusals
	// HTTPSOnly has the names of the Ingresses that stay off port 80, where others of their group are on it.
	HTTPSOnly map[string]bool
	// Fallback is the pool for the requests that nothing else takes, or nil. FallbackErr is why it cannot be had.
	Fallback    *model.Pool
	FallbackErr error
}

// Build describes the load balancer. It returns nil for one that is past a limit.
func Build(in Input) (*model.LoadBalancer, []model.Problem) {
	b := modelBuilder{
		Input: in, namespace: in.Ingresses[0].Namespace,
		lb:    &model.LoadBalancer{Reading: model.Reading, Settings: in.Settings, Refused: map[model.Match]bool{}},
		pools: model.PoolSet{}, owners: map[any]string{},
	}
	b.finder = lookup.Finder{
		Objects:   in.Objects,
		Namespace: b.namespace,
		Limits:    in.Limits,
		Serving:   b.serving(),
		Refused:   in.RefusedCertificates,
	}
	if b.tooLarge() {
		return nil, b.problems
	}
	isRefused := func(i *networkingv1.Ingress) bool { return in.Refused[i.Name] != "" }
	served := slices.DeleteFunc(slices.Clone(in.Ingresses), isRefused)
	b.entries = b.readEntries()
	b.expressionHosts, b.asked = b.hostsWithExpressions(), b.readPoolAnnotations()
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
		b.addDefault()
		for _, e := range b.onTheirListeners(b.entries) {
			b.addEntry(e)
		}
		b.reportHidden()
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

	b.lb.Pools = b.pools.List(b.serving())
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
	finder    lookup.Finder
	lb        *model.LoadBalancer
	pools     model.PoolSet
	// owners maps each match and listener to the Ingress that claimed it.
	owners map[any]string
	// asked is by the name of an Ingress.
	asked map[string]poolAnnotations
	// expressionHosts is what hostsWithExpressions has found.
	expressionHosts map[string]bool
	entries         []entry
	// dead are the routes whose requests must get an error.
	dead []model.Route
	// widened are those of them that have only the fixed start of their path, since the cloud cannot match the rest.
	widened []model.Route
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
		if len(secrets) > lookup.MaxSecrets {
			b.report(ingress.Name, model.ReasonLimit, "a load balancer takes at most %d TLS Secrets, "+
				"so nothing is built or changed; split them over several", lookup.MaxSecrets)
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
	case b.isOrdered():
		b.report(
			ingress,
			model.ReasonConflict,
			"%s is ignored, because the Ingress %s comes first with it",
			what,
			owner,
		)
	default:
		b.report(ingress, model.ReasonConflict, "%s is ignored, because the older Ingress %s has it", what, owner)
	}
	return !taken
}
