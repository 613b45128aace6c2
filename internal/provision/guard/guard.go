// Package guard keeps a load balancer from being more open than its objects ask. A front end shows it each Ingress,
// Gateway, route and Service, and serves only what it lets through.
package guard

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

// The kinds that the guard treats differently from a route.
const (
	Ingress = "Ingress"
	Gateway = "Gateway"
	service = "Service"
)

// Subject is an object whose annotations may limit who reaches it, and how.
type Subject struct {
	Kind, Name  string
	Annotations map[string]string
	// HasTLS is set for an Ingress with spec.tls.
	HasTLS bool
	// Solver marks an ACME solver. cert-manager opens one to every source, which must not open its load balancer.
	Solver bool
	// Features are those of its load balancer. An annotation that needs another is refused or reported.
	Features model.Features
	// Balanced is set for a Service that owns the load balancer.
	Balanced *Balanced
}

// isOwner is true where the annotations are the load balancer's own. An unreadable one then keeps that as it is, and
// is no reason to refuse the subject.
func (s Subject) isOwner() bool { return s.Kind == Ingress || s.Kind == Gateway || s.Balanced != nil }

// Settings merges what the owners of a load balancer ask for, in Hawser's annotations and in those of other
// controllers. The owners are sorted oldest first. serving may be nil.
func Settings(owners []Subject, serving *model.LoadBalancer, internalByDefault bool) (model.Settings, []model.Problem) {
	var read []settings.Owner
	for _, owner := range owners {
		others := foreignOf(owner)
		read = append(read, settings.Owner{
			Kind: owner.Kind, Name: owner.Name, Annotations: owner.Annotations,
			Ignored: others.ignored, Foreign: others.valueOf, Fields: owner.fields(),
		})
	}
	return settings.Read(read, serving, internalByDefault)
}

// Check says why a load balancer with these settings would be more open than the subject asks, or returns nil.
func (s Subject) Check(lb model.Settings) error {
	if err := s.CheckProtections(); err != nil {
		return err
	}
	if !s.isOwner() {
		if err := s.CheckReadable(); err != nil {
			return err
		}
	}
	own, _ := Settings([]Subject{s}, nil, false)
	tooOpen := func(key, what string) error {
		if foreign := own.Annotations[key].Foreign; foreign != "" {
			key = foreign
		}
		return fmt.Errorf("with %s %s; set the same for the whole load balancer, or use one of its own", key, what)
	}
	switch {
	case own.Internal && !lb.Internal:
		return tooOpen(annotation.IngressInternal, "it asks to be internal, and its load balancer is public")
	case own.SkipHTTP && !lb.SkipHTTP:
		return tooOpen(annotation.IngressSkipHTTP, "it asks for no plain HTTP, and its load balancer serves that")
	case own.RedirectToHTTPS && !lb.RedirectToHTTPS && !lb.SkipHTTP:
		return tooOpen(annotation.IngressRedirect, "it asks for HTTPS, and its load balancer serves plain HTTP")
	case own.WebACL != "" && own.WebACL != lb.WebACL:
		return tooOpen(settings.WebACL, "it asks for a web ACL, and its load balancer has another")
	case own.TLSPolicy != "" && own.TLSPolicy != lb.TLSPolicy:
		return tooOpen(settings.TLSPolicy, "it asks for a TLS policy, and its load balancer has another")
	case own.MinTLSVersion > lb.MinTLSVersion:
		return tooOpen(
			annotation.IngressMinTLSVersion,
			"it asks for a later version of TLS than its load balancer does",
		)
	case own.ClientCASecret != "" && own.ClientCASecret != lb.ClientCASecret:
		return tooOpen(settings.ClientCASecret, "it asks for client certificates, and its load balancer has another CA")
	case own.Clients != (model.ClientCheck{}) && own.Clients != lb.Clients:
		return tooOpen(settings.MutualAuthentication, "it asks for client certificates, unlike its load balancer")
	case own.AsksForClientCertificates() && !lb.RedirectToHTTPS && !lb.SkipHTTP:
		return fmt.Errorf(
			"it asks for client certificates, and plain HTTP would let clients in without one; set %s=true",
			annotation.IngressRedirect,
		)
	case len(own.SourceRanges) > 0 && !within(lb.SourceRanges, own.SourceRanges):
		return tooOpen(annotation.IngressSourceRanges, "it allows fewer sources than its load balancer")
	}
	return nil
}

// CheckReadable refuses a subject that has an unreadable annotation which may limit access.
func (s Subject) CheckReadable() error {
	if own, problems := Settings([]Subject{s}, nil, false); own.Unsafe {
		return fmt.Errorf("an annotation that limits access is unreadable (%s)", firstUnreadable(problems))
	}
	return nil
}

// CheckProtections refuses what no load balancer of Hawser's gives, such as a login or a check of the backend's certificate.
func (s Subject) CheckProtections() error {
	keys := strings.Join(foreignOf(s).protections, ",")
	if keys == "" {
		return nil
	}
	return errors.New("Hawser cannot give the protection that it asks for with " + keys + "; " +
		"to serve it without, give the " + s.Kind + " the annotation " + annotation.IngressIgnore + "=" + keys)
}

// firstUnreadable leaves out what the problem says of the load balancer, since only this subject is refused.
func firstUnreadable(problems []model.Problem) string {
	for _, p := range problems {
		if cause, hint, found := strings.Cut(p.Message, settings.NothingIsBuilt); found {
			return strings.TrimRight(strings.TrimSuffix(cause, "so "), ",; ") + hint
		}
	}
	return ""
}

// within reports whether each of the ranges lies inside one of outer. No ranges means every source.
func within(ranges, outer []string) bool {
	outside := func(text string) bool {
		inner := netip.MustParsePrefix(text)
		return !slices.ContainsFunc(outer, func(text string) bool {
			around := netip.MustParsePrefix(text)
			return around.Bits() <= inner.Bits() && around.Contains(inner.Addr())
		})
	}
	return len(ranges) > 0 && !slices.ContainsFunc(ranges, outside)
}
