// Package settings reads the annotations that apply to a whole load balancer. They are the same for every front end.
package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/model"
)

// setting is an annotation that applies to the whole load balancer.
type setting struct {
	key string
	set func(*model.Settings, string) error
	// limitsAccess marks what decides the address or who can reach it.
	limitsAccess bool
}

// These settings have no annotation of Hawser's, so they go by another controller's, and are read only through
// Owner.Foreign.
const (
	WebACL               = "alb.ingress.kubernetes.io/wafv2-acl-arn"
	TLSPolicy            = "alb.ingress.kubernetes.io/ssl-policy"
	MutualAuthentication = "alb.ingress.kubernetes.io/mutual-authentication"
	ClientCASecret       = "nginx.ingress.kubernetes.io/auth-tls-secret"
)

var settings = []setting{
	{WebACL, setWebACL, true},
	{TLSPolicy, word(func(s *model.Settings) *string { return &s.TLSPolicy }), false},
	{MutualAuthentication, setMutualAuthentication, true},
	{ClientCASecret, word(func(s *model.Settings) *string { return &s.ClientCASecret }), true},
	{annotation.IngressMinTLSVersion, setMinTLSVersion, true},
	{Subnets, words(func(s *model.Settings) *[]string { return &s.Subnets }), true},
	{Allocations, setAllocations, true},
	{PrivateAddresses, setPrivateAddresses, true},
	{FloatingNetwork, word(func(s *model.Settings) *string { return &s.FloatingNetwork }), true},
	{FloatingSubnet, word(func(s *model.Settings) *string { return &s.FloatingSubnet }), true},
	{CrossZone, setCrossZone, false},
	{MonitorInterval, number(func(s *model.Settings) *int { return &s.Monitor.Interval }, 300), false},
	{MonitorTimeout, number(func(s *model.Settings) *int { return &s.Monitor.Timeout }, 120), false},
	{MonitorHealthy, number(func(s *model.Settings) *int { return &s.Monitor.Healthy }, 10), false},
	{MonitorUnhealthy, number(func(s *model.Settings) *int { return &s.Monitor.Unhealthy }, 10), false},
	{annotation.IngressFloatingIP, setFloatingIP, true},
	{annotation.IngressInternal, boolean(func(s *model.Settings) *bool { return &s.Internal }), true},
	{annotation.IngressSourceRanges, setSourceRanges, true},
	{annotation.IngressTemplate, setTemplate, true},
	{annotation.IngressSkipHTTP, boolean(func(s *model.Settings) *bool { return &s.SkipHTTP }), true},
	{annotation.IngressUseOctavia, boolean(func(s *model.Settings) *bool { return &s.UseOctavia }), false},
	{annotation.IngressProxyProtocol, boolean(func(s *model.Settings) *bool { return &s.ProxyProtocol }), false},
	{annotation.IngressForwarded, boolean(func(s *model.Settings) *bool { return &s.Forwarded }), false},
	{annotation.IngressRedirect, boolean(func(s *model.Settings) *bool { return &s.RedirectToHTTPS }), true},
	{annotation.IngressMethod, setMethod, false},
	{annotation.IngressLockTimeout, setLockTimeout, false},
	{annotation.IngressCertificateARNs, setCertificateARNs, false},
	{annotation.IngressBarbicanCertificates, setCertificateRefs, false},
	{annotation.IngressFlavor, word(func(s *model.Settings) *string { return &s.Flavor }), false},
	{annotation.IngressAvailabilityZone, word(func(s *model.Settings) *string { return &s.AvailabilityZone }), false},
	{annotation.IngressMemberSubnet, word(func(s *model.Settings) *string { return &s.MemberSubnet }), false},
	{annotation.IngressNodeSelector, setNodeSelector, false},
	{annotation.IngressConnectionLimit, setConnectionLimit, false},
	{annotation.IngressMonitorPath, setMonitorPath, false},
	{annotation.IngressTimeoutClientData, timeout("client_data"), false},
	{annotation.IngressTimeoutMemberConnect, timeout("member_connect"), false},
	{annotation.IngressTimeoutMemberData, timeout("member_data"), false},
	{annotation.IngressTimeoutTCPInspect, timeout("tcp_inspect"), false},
}

// NothingIsBuilt ends the message of each problem that makes the settings Unsafe.
const NothingIsBuilt = "nothing is built or changed until it is fixed"

// LimitsAccess reports whether one of Hawser's annotations decides the address or who can reach it.
func LimitsAccess(key string) bool {
	return slices.ContainsFunc(settings, func(s setting) bool { return s.key == key && s.limitsAccess })
}

// lasting are the settings that outlive their owner, since losing one would open the load balancer, replace it or
// end HTTPS.
var lasting = []string{
	annotation.IngressFloatingIP, annotation.IngressInternal, annotation.IngressSourceRanges,
	annotation.IngressTemplate, annotation.IngressSkipHTTP, WebACL,
	Subnets, Allocations, PrivateAddresses, FloatingNetwork, FloatingSubnet,
	MutualAuthentication, ClientCASecret, annotation.IngressMinTLSVersion,
	annotation.IngressCertificateARNs, annotation.IngressBarbicanCertificates,
	annotation.IngressFlavor, annotation.IngressAvailabilityZone, annotation.IngressMemberSubnet,
}

// Keys lists the annotations that are settings.
func Keys() []string {
	var keys []string
	for _, s := range settings {
		keys = append(keys, s.key)
	}
	return keys
}

// Set gives one setting the value of its annotation.
func Set(to *model.Settings, key, value string) error {
	i := slices.IndexFunc(settings, func(s setting) bool { return s.key == key })
	if i < 0 {
		return fmt.Errorf("%s is no setting", key)
	}
	return settings[i].set(to, value)
}

// Lookup finds Hawser's own annotation for a setting.
func Lookup(annotations map[string]string, key string) (value string, found bool, err error) {
	if !HasOurPrefix(key) {
		return "", false, nil
	}
	return lenient.Lookup(annotations, key)
}

// Owner is an object whose annotations shape a load balancer.
type Owner struct {
	Kind, Name  string
	Annotations map[string]string
	// Foreign returns the value that other controllers' annotations give a setting, and the key that gave it.
	// That is empty if there is none. Foreign may be nil.
	Foreign func(key string) (value, foreignKey string, err error)
	// Fields has, by setting, what the owner's spec says. That comes before any annotation.
	Fields map[string]Field
	// Ignored are the keys of other controllers that have no effect.
	Ignored []string
}

// Read merges the annotations of owners, which are sorted oldest first. previous is what serves now, or nil.
func Read(owners []Owner, previous *model.LoadBalancer, internalByDefault bool) (model.Settings, []model.Problem) {
	r := settingsReader{owners: owners, out: model.Settings{Internal: internalByDefault, Forwarded: true}}
	if previous != nil {
		r.previous = previous.Settings.Annotations
	}
	for _, s := range settings {
		r.read(s)
	}
	if set, ok := r.out.Annotations[annotation.IngressFloatingIP]; ok && r.out.Internal {
		r.out.FloatingIP = ""
		r.report(set.Owner, model.ReasonAnnotation,
			"%s is ignored, because the load balancer is internal", annotation.IngressFloatingIP)
	}
	for _, owner := range owners {
		r.readOthers(owner)
		if len(owner.Ignored) > 0 {
			r.report(owner.Name, model.ReasonIgnored, "these annotations of other controllers have no effect: %s; "+
				"remove them, or list them in %s", strings.Join(owner.Ignored, ", "), annotation.IngressIgnore)
		}
	}
	return r.out, r.problems
}

type settingsReader struct {
	owners   []Owner
	problems []model.Problem
	previous map[string]model.AnnotationValue
	out      model.Settings
}

// read gives a setting the value from the oldest owner that has a usable one.
func (r *settingsReader) read(s setting) {
	var winner *model.AnnotationValue
	var decided model.Settings
	last, wasSet := r.previous[s.key]
	for _, owner := range r.owners {
		var own model.Settings
		value, found, err := Lookup(owner.Annotations, s.key)
		foreignKey := ""
		if !found && owner.Foreign != nil {
			value, foreignKey, err = owner.Foreign(s.key)
		}
		if field, set := owner.Fields[s.key]; set {
			value, foreignKey, err = field.Value, field.Name, field.checkAgainst(s, value, found)
		}
		if !found && foreignKey == "" {
			if !wasSet || last.Owner != owner.Name || Mistyped(owner.Annotations, s.key) == "" {
				continue
			}
			value, foreignKey = last.Value, last.Foreign
		}
		key := cmp.Or(foreignKey, s.key)
		if err == nil {
			err = s.set(&own, value)
		}
		if err != nil {
			consequence := "the setting stays as it was"
			if s.limitsAccess {
				r.out.Unsafe, consequence = true, NothingIsBuilt
			}
			r.report(owner.Name, model.ReasonAnnotation, "%s: %v; %s", Describe(key), err, consequence)
			if winner != nil || !wasSet || last.Owner != owner.Name {
				continue
			}
			if err := s.set(&own, last.Value); err != nil {
				continue
			}
			value, foreignKey = last.Value, last.Foreign
		}
		switch {
		case winner == nil:
			winner, decided = &model.AnnotationValue{Owner: owner.Name, Value: value, Foreign: foreignKey}, own
		// The AWS Load Balancer Controller serves the certificates of all Ingresses in a group.
		case s.key == annotation.IngressCertificateARNs && foreignKey != "" && winner.Foreign != "":
			winner.Value += "," + value
		case fmt.Sprint(own) != fmt.Sprint(decided):
			r.report(owner.Name, model.ReasonConflict,
				"annotation %s: %q is ignored, because the older %s %s sets %q",
				key, value, owner.Kind, winner.Owner, winner.Value)
		}
	}
	setIt := func(o Owner) bool { return o.Name == last.Owner }
	departed := !slices.ContainsFunc(r.owners, setIt)
	if winner == nil && wasSet && departed && slices.Contains(lasting, s.key) {
		winner = &last
	}
	if winner == nil {
		return
	}
	if err := s.set(&r.out, winner.Value); err == nil {
		put(&r.out.Annotations, s.key, *winner)
	}
}

// readOthers collects the extra values, and reports keys that look like ours but are not.
func (r *settingsReader) readOthers(owner Owner) {
	for _, key := range slices.Sorted(maps.Keys(owner.Annotations)) {
		prefix, name, _ := strings.Cut(key, "/")
		value := owner.Annotations[key]
		switch {
		case strings.ToLower(prefix)+"/" == annotation.IngressVariablePrefix:
			if older, set := r.out.Extra[name]; !set {
				put(&r.out.Extra, name, value)
			} else if older != value {
				r.report(owner.Name, model.ReasonConflict,
					"annotation %s is ignored, because an older %s sets another value", key, owner.Kind)
			}
		default:
			r.checkKnown(owner, key)
		}
	}
}

// checkKnown reports a key that looks like ours but is not.
func (r *settingsReader) checkKnown(owner Owner, key string) {
	nearest, _ := nearestKey(key)
	if nearest == "" {
		return
	}
	consequence := "is ignored"
	// Ignoring a slip in the key of "internal" would build a public load balancer.
	if MayLimitAccess(owner.Annotations, key) {
		r.out.Unsafe = true
		consequence = "may be meant to limit access, so " + NothingIsBuilt
	}
	r.report(owner.Name, model.ReasonUnknownKey,
		"the unknown annotation %s %s; the nearest known one is %s", key, consequence, nearest)
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func (r *settingsReader) report(owner, reason, format string, args ...any) {
	r.problems = append(r.problems, model.Problem{Owner: owner, Reason: reason, Message: fmt.Sprintf(format, args...)})
}
