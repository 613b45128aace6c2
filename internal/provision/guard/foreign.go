package guard

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

// equivalent is the annotation of Hawser's that means the same as another controller's.
type equivalent struct {
	key string
	// convert may be nil. It returns "" for a value that asks for nothing.
	convert func(string) (string, error)
	// needs is empty if every load balancer has the setting.
	needs model.Feature
	// ingressOnly means that no other front end reads the setting.
	ingressOnly bool
	// offSwitch is another annotation, whose value "off" leaves this one without effect.
	offSwitch string
}

const albPrefix, octaviaPrefix = "alb.ingress.kubernetes.io/", "octavia.ingress.kubernetes.io/"

// The annotations of ingress-nginx that say how an Ingress's paths are read.
const (
	NginxPrefix   = "nginx.ingress.kubernetes.io/"
	UseRegex      = NginxPrefix + "use-regex"
	RewriteTarget = NginxPrefix + "rewrite-target"
)

// verifyClient says what ingress-nginx does with a client's certificate. Its optional modes leave the decision to the
// backend, by headers that no cloud sets, and so stay refused.
const verifyClient = NginxPrefix + "auth-tls-verify-client"

// equivalents are keyed by the whole key, or by the name alone where controllers agree on what it means.
var equivalents = map[string]equivalent{
	"whitelist-source-range": {key: annotation.IngressSourceRanges},
	"allowlist-source-range": {key: annotation.IngressSourceRanges},
	"force-ssl-redirect":     {key: annotation.IngressRedirect, convert: ifTrue},
	"ssl-redirect":           {key: annotation.IngressRedirect, convert: ifTrue},
	"redirect-to-https":      {key: annotation.IngressRedirect, convert: ifTrue},
	"http-to-https":          {key: annotation.IngressRedirect, convert: ifTrue},
	"force-https":            {key: annotation.IngressRedirect, convert: ifOneOf("true", "enabled")},
	"redirect-entry-point":   {key: annotation.IngressRedirect, convert: ifOneOf("https", "websecure")},
	"allow-http":             {key: annotation.IngressSkipHTTP, convert: ifFalse},

	"aws-load-balancer-scheme": {key: annotation.IngressInternal, convert: fromScheme},
	"disable-public-network":   {key: annotation.IngressInternal},

	"haproxy.org/allow-list":                                 {key: annotation.IngressSourceRanges},
	"haproxy.org/whitelist":                                  {key: annotation.IngressSourceRanges},
	"kubernetes.io/ingress.allow-http":                       {key: annotation.IngressSkipHTTP, convert: ifFalse},
	"appgw.ingress.kubernetes.io/use-private-ip":             {key: annotation.IngressInternal},
	"service.beta.kubernetes.io/load-balancer-source-ranges": {key: annotation.IngressSourceRanges},
	"service.beta.kubernetes.io/aws-load-balancer-internal": {
		key:     annotation.IngressInternal,
		convert: fromOldInternal,
	},
	"service.beta.kubernetes.io/openstack-internal-load-balancer": {key: annotation.IngressInternal},
	"service.beta.kubernetes.io/azure-load-balancer-internal":     {key: annotation.IngressInternal},

	"networking.gke.io/load-balancer-type":     {key: annotation.IngressInternal, convert: ifOneOf("internal")},
	"cloud.google.com/load-balancer-type":      {key: annotation.IngressInternal, convert: ifOneOf("internal")},
	"networking.istio.io/service-type":         {key: annotation.IngressInternal, convert: ifOneOf("clusterip")},
	"traefik.ingress.kubernetes.io/router.tls": {key: annotation.IngressSkipHTTP, convert: ifTrue},
	"konghq.com/protocols":                     {key: annotation.IngressRedirect, convert: ifAllOverTLS},

	albPrefix + "scheme":          {key: annotation.IngressInternal, convert: fromScheme},
	albPrefix + "inbound-cidrs":   {key: annotation.IngressSourceRanges},
	albPrefix + "listen-ports":    {key: annotation.IngressSkipHTTP, convert: fromListenPorts},
	albPrefix + "ssl-redirect":    {key: annotation.IngressRedirect, convert: fromRedirectPort},
	albPrefix + "certificate-arn": {key: annotation.IngressCertificateARNs},
	healthCheckPath:               {key: annotation.IngressMonitorPath},

	loadBalancerAttributes: {
		key:     annotation.IngressTimeoutClientData,
		convert: fromIdleTimeout,
		needs:   model.IdleTimeouts,
	},
	settings.WebACL:    {key: settings.WebACL, convert: unlessSwitchedOff, needs: model.WebACLs},
	settings.TLSPolicy: {key: settings.TLSPolicy, needs: model.TLSPolicies},

	settings.MutualAuthentication: {key: settings.MutualAuthentication, needs: model.MutualAuthentication},
	settings.ClientCASecret: {
		key: settings.ClientCASecret, convert: unlessSwitchedOff, ingressOnly: true, offSwitch: verifyClient,
	},

	octaviaPrefix + "internal":               {key: annotation.IngressInternal},
	octaviaPrefix + "floatingip":             {key: annotation.IngressFloatingIP},
	octaviaPrefix + "timeout-client-data":    {key: annotation.IngressTimeoutClientData},
	octaviaPrefix + "timeout-member-connect": {key: annotation.IngressTimeoutMemberConnect},
	octaviaPrefix + "timeout-member-data":    {key: annotation.IngressTimeoutMemberData},
	octaviaPrefix + "timeout-tcp-inspect":    {key: annotation.IngressTimeoutTCPInspect},
}

func ifTrue(value string) (string, error)  { return ifIs(true, value) }
func ifFalse(value string) (string, error) { return ifIs(false, value) }

func ifIs(want bool, value string) (string, error) {
	got, err := lenient.Bool(value)
	if err != nil || got != want {
		return "", err
	}
	return "true", nil
}

func ifOneOf(words ...string) func(string) (string, error) {
	return func(value string) (string, error) {
		if slices.Contains(words, lenient.Key(value)) {
			return "true", nil
		}
		return "", nil
	}
}

func ifAllOverTLS(value string) (string, error) {
	protocols := lenient.List(value)
	if len(protocols) == 0 ||
		slices.ContainsFunc(protocols, func(p string) bool { return !tlsProtocol.MatchString(p) }) {
		return "", nil
	}
	return "true", nil
}

func fromScheme(value string) (string, error) {
	switch lenient.Key(value) {
	case "internal":
		return "true", nil
	case "internetfacing":
		return "false", nil
	}
	return "", fmt.Errorf("%q is neither internal nor internet-facing", value)
}

// fromOldInternal also takes the range that Kubernetes once wanted in place of true.
func fromOldInternal(value string) (string, error) {
	if value == "0.0.0.0/0" {
		return "true", nil
	}
	return value, nil
}

func fromRedirectPort(value string) (string, error) {
	if value != "443" {
		return "", fmt.Errorf("%q is not 443, the only port on which Hawser serves HTTPS", value)
	}
	return "true", nil
}

// fromListenPorts refuses other ports, since the rules would be served on ports that were not asked for.
func fromListenPorts(value string) (string, error) {
	var listeners []map[string]int
	if err := json.Unmarshal([]byte(value), &listeners); err != nil || len(listeners) == 0 {
		return "", fmt.Errorf(`%q is not a list such as [{"HTTP": 80}, {"HTTPS": 443}]`, value)
	}
	skipHTTP := "true"
	for _, listener := range listeners {
		for protocol, port := range listener {
			switch fmt.Sprint(protocol, ":", port) {
			case "HTTP:80":
				skipHTTP = ""
			case "HTTPS:443":
			default:
				return "", fmt.Errorf(
					"Hawser serves HTTP on port 80 and HTTPS on 443, and not %s on %d",
					protocol,
					port,
				)
			}
		}
	}
	return skipHTTP, nil
}

var (
	// notControllers are the prefixes of Hawser's own annotations, and of tools that serve no requests.
	notControllers = regexp.MustCompile(`(^|\.)(hawser\.dev|terraform\.ingress\.kubernetes\.io|cert-manager\.io|` +
		`kubectl\.kubernetes\.io|external-dns\.alpha\.kubernetes\.io|helm\.sh|argoproj\.io|fluxcd\.io)$`)
	controllers = regexp.MustCompile(`ingress|nginx|haproxy|traefik|kong|contour|apisix|higress|ambassador|pomerium|` +
		`zalando|openshift|^loadbalancer\.openstack\.org$|oraclecloud|hetzner|^service\.kubernetes\.io$|` +
		`istio|caddy|citrix|f5\.com|gke\.io|cloud\.google\.com|ngrok|tailscale|^service\.beta\.`)
	// protection is a name that keeps someone out, whoever's it is.
	protection = regexp.MustCompile(`(^|-)(auth|authn|authz|authentication|authorization|basicauth|oauth2?|oidc|jwt|` +
		`saml|ldap|sso|login|mtls|waf|wafv2|modsecurity|firewall|(white|black|allow|deny|block)-?list|` +
		`client-(ca|cert|certificate)|verify-client|security-groups?|security-policy|source-ranges?|cidrs?)(-|$)`)
	// controllersProtection is a name that can do so when a controller reads it, mostly by holding its configuration.
	controllersProtection = regexp.MustCompile(`(^|-)(snippets?|middlewares?|plugins?|polic(y|ies)$|filters?|` +
		`predicates?|conditions|deny|allow-(any|public)|allowed|internal|private|shield|protect|owasp|` +
		`passthrough|tls-options|entrypoints|acl|access-control|apikey|api-key|canary|backend-config|` +
		`frontendconfig|ssl-cert|ssl-ports|config-(backend|frontend)|block|transforms)(-|$)`)
	// harmless has the names that only look like one of those.
	harmless = regexp.MustCompile(`(^|-)(cors|limit-whitelist|ssl-policy|(lb|retry|load-balancing)-policy)(-|$)`)
	// backendTLS is a name that turns TLS to the backend on. backendProtocol is one that does with a value in tlsProtocol.
	backendTLS = regexp.MustCompile(`(^|-)(secure-backends|server-(ssl|ca|crt)|ssl-services|proxy-ssl|` +
		`serverstransport|upstream-protocol-(tls|h2))(-|$)`)
	backendProtocol = regexp.MustCompile(
		`(^|-)(backend-protocol|serversscheme|upstream-scheme|app-protocols)$|^(protocol|termination)$`,
	)
	tlsProtocol = regexp.MustCompile(`(?i)\b(https|grpcs|wss|tls|ssl|http2|h1-ssl|h2-ssl|reencrypt|passthrough)\b`)
	dividers    = strings.NewReplacer(".", "-", "_", "-")
)

// foreign sorts the annotations that a subject has for other controllers. Each list has their keys, in order.
type foreign struct {
	Subject
	// active has the values of those that are not waived, by their keys in lower case.
	active map[string]string
	// honoured is keyed by Hawser's own annotation.
	honoured map[string][]string
	// protections ask for something that keeps others out, and that Hawser cannot give.
	protections, ignored []string
}

func foreignOf(s Subject) foreign {
	found := foreign{Subject: s, active: map[string]string{}, honoured: map[string][]string{}}
	if s.Solver {
		return found
	}
	waived := s.Waived()
	for _, key := range slices.Sorted(maps.Keys(s.Annotations)) {
		lower, value := strings.ToLower(key), s.Annotations[key]
		prefix, _ := split(key)
		// The settings report a mistyped key of Hawser's.
		if slices.Contains(waived, lower) || s.isOwner() && settings.MayLimitAccess(s.Annotations, key) {
			continue
		}
		if notControllers.MatchString(prefix) {
			if isMisnamedProtection(key) && !switchedOff(value) {
				found.protections = append(found.protections, key)
			}
			continue
		}
		found.active[lower] = lenient.Word(value)
		same, has := s.equivalentFor(key)
		has = has && (same.needs == "" || s.Features.Has(same.needs)) && (!same.ingressOnly || s.Kind == Ingress)
		_, overridden, _ := settings.Lookup(s.Annotations, same.key)
		switch {
		case s.readsItself(lower):
			found.ignored = append(found.ignored, unknownAttributes(lower, value)...)
		case has && !overridden:
			found.honoured[same.key] = append(found.honoured[same.key], key)
			found.ignored = append(found.ignored, unknownAttributes(lower, value)...)
		case !has && s.isProtectedBy(lower, value):
			found.protections = append(found.protections, key)
		case has || controllers.MatchString(prefix):
			found.ignored = append(found.ignored, key)
		}
	}
	return found
}

// Waived returns the keys that the subject asks Hawser to overlook, in lower case.
func (s Subject) Waived() []string {
	waivers, _, _ := lenient.Lookup(s.Annotations, annotation.IngressIgnore)
	return lenient.List(strings.ToLower(waivers))
}

// isProtectedBy reports whether overlooking an annotation could let others in. key is in lower case.
func (s Subject) isProtectedBy(key, value string) bool {
	return (protects(key) || s.isPlacedBy(key)) && !switchedOff(value) || asksForBackendTLS(key, value) ||
		asksForPrivacy(key, value) || s.isOwner() && namesPrivateAddress(key, value)
}

// ownAddresses is how MetalLB, Cilium and kube-vip are told a load balancer's address.
var ownAddresses = regexp.MustCompile(`^((lb-ipam-|load-?balancer-?)ips?|ips)$`)

func namesPrivateAddress(key, value string) bool {
	_, name := split(key)
	return ownAddresses.MatchString(name) && slices.ContainsFunc(lenient.List(value), func(text string) bool {
		address, err := netip.ParseAddr(text)
		return err == nil && address.IsPrivate()
	})
}

// split returns the prefix of a key, and its name with hyphens between the words. Both are in lower case.
func split(key string) (prefix, name string) {
	prefix, name, prefixed := strings.Cut(strings.ToLower(key), "/")
	if !prefixed {
		prefix, name = "", prefix
	}
	return prefix, dividers.Replace(name)
}

// Reads reports whether Settings honours, refuses or reports another controller's annotation.
func Reads(key, value string) bool {
	found := foreignOf(Subject{Annotations: map[string]string{key: value}})
	return len(found.honoured)+len(found.protections)+len(found.ignored) > 0
}

// LimitsAccess reports whether an annotation, whoever's it is, decides who can connect.
func LimitsAccess(key string) bool {
	same, has := equivalentOf(key)
	if has {
		return settings.LimitsAccess(same.key)
	}
	return settings.LimitsAccess(key) || protects(key)
}

// KeepsOut reports whether an annotation turns some clients away, whichever protocol they use.
func KeepsOut(key, value string) bool {
	same, _ := equivalentOf(key)
	return LimitsAccess(key) && !switchedOff(value) && same.key != annotation.IngressRedirect
}

// isMisnamedProtection reports whether a key under Hawser's own prefix is unknown, and is another controller's name for
// something that keeps clients out.
func isMisnamedProtection(key string) bool {
	if prefix, _ := split(key); prefix != "hawser.dev" {
		return false
	}
	if slices.ContainsFunc(
		annotation.Docs(),
		func(doc annotation.Doc) bool { return lenient.Key(doc.Key) == lenient.Key(key) },
	) {
		return false
	}
	same, has := equivalentOf(key)
	return has && settings.LimitsAccess(same.key) || protects(key)
}

// asksForPrivacy goes by the value, since each cloud has its own name for the kind of a load balancer's address.
func asksForPrivacy(key, value string) bool {
	prefix, _ := split(key)
	return controllers.MatchString(prefix) &&
		slices.Contains([]string{"internal", "intranet", "private"}, lenient.Key(value))
}

func asksForBackendTLS(key, value string) bool {
	prefix, name := split(key)
	return controllers.MatchString(prefix) &&
		(backendTLS.MatchString(name) && !switchedOff(value) ||
			backendProtocol.MatchString(name) && tlsProtocol.MatchString(value))
}

func equivalentOf(key string) (equivalent, bool) {
	key = strings.ToLower(key)
	if same, has := equivalents[key]; has {
		return same, true
	}
	_, name, _ := strings.Cut(key, "/")
	same, has := equivalents[name]
	return same, has
}

func protects(key string) bool {
	prefix, name := split(key)
	return !harmless.MatchString(name) &&
		(protection.MatchString(name) || controllers.MatchString(prefix) && controllersProtection.MatchString(name) ||
			strings.HasPrefix(name, "mutual-"))
}

func switchedOff(value string) bool {
	return slices.Contains([]string{"", "false", "off", "none", "disabled"}, strings.ToLower(lenient.Word(value)))
}

// valueOf returns the value that other controllers' annotations, or else their defaults, give a setting, and the key
// that gave it. The key is empty if they ask for nothing.
func (f foreign) valueOf(setting string) (value, key string, err error) {
	keys := f.honoured[setting]
	if shown := f.defaultFor(setting); len(keys) == 0 && shown != "" {
		return "true", shown + byDefault, nil
	}
	for _, next := range keys {
		same, _ := f.equivalentFor(next)
		if f.active[same.offSwitch] == "off" {
			continue
		}
		converted := lenient.Word(f.Annotations[next])
		if same.convert != nil {
			converted, err = same.convert(converted)
		}
		switch {
		case err != nil:
			return "", next, err
		case converted == "" && same.convert != nil:
		case key != "" && !slices.Equal(lenient.List(converted), lenient.List(value)):
			return "", next, fmt.Errorf("it disagrees with %s; keep one", key)
		case key == "":
			value, key = converted, next
		}
	}
	return value, key, nil
}
