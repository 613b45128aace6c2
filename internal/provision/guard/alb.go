package guard

import (
	"slices"
	"strings"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

// The annotations of the AWS Load Balancer Controller that the front end for Ingresses reads by itself.
const (
	GroupName       = albPrefix + "group.name"
	GroupOrder      = albPrefix + "group.order"
	ActionPrefix    = albPrefix + "actions."
	ConditionPrefix = albPrefix + "conditions."
	RegexPathMatch  = albPrefix + "use-regex-path-match"

	healthCheckPath = albPrefix + "healthcheck-path"
)

// readsItself reports whether the subject's front end honours an annotation that is no setting. key is in lower case.
func (s Subject) readsItself(key string) bool {
	switch {
	case s.Balanced != nil:
		return slices.Contains(s.Balanced.Reads, key)
	case optionReaders[key] != nil:
		return s.Kind == Ingress || s.Kind == service
	case s.Kind != Ingress:
		return false
	case key == GroupOrder:
		return s.Features.Has(model.RuleOrders)
	case key == RegexPathMatch:
		return s.Features.Has(model.Expressions)
	case strings.HasPrefix(key, ActionPrefix):
		return s.Features.Has(model.Actions)
	case key == verifyClient:
		return s.verifiesClientsItself()
	case key == healthCheckPath:
		return s.hasOwnCheck()
	}
	return key == GroupName || key == UseRegex || key == RewriteTarget
}

// verifiesClientsItself is false where the annotation asks for client certificates, and no other names their CA.
func (s Subject) verifiesClientsItself() bool {
	return lenient.Word(s.Annotations[verifyClient]) == "on" && !switchedOff(s.Annotations[settings.ClientCASecret])
}

// equivalentFor is equivalentOf for one of the subject's annotations. Away from an ALB, a security policy that takes
// only TLS 1.3 still means that version.
func (s Subject) equivalentFor(key string) (equivalent, bool) {
	if same, has := serviceEquivalents[strings.ToLower(key)]; has && s.Balanced != nil {
		return same, true
	}
	if strings.EqualFold(key, healthCheckPath) && s.checksAnotherPort() {
		return equivalent{}, false
	}
	isALB := s.Features.Has(model.Actions)
	if strings.EqualFold(key, settings.TLSPolicy) && !isALB && s.Features.Has(model.TLSVersions) &&
		model.LowestVersionOf(s.Annotations[key]) == model.TLS13 {
		toVersion := func(string) (string, error) { return string(model.TLS13), nil }
		return equivalent{key: annotation.IngressMinTLSVersion, convert: toVersion}, true
	}
	return equivalentOf(key)
}

// IsForALB reports whether the subject has an annotation of that controller, and does not waive it.
func (s Subject) IsForALB() bool {
	for key := range foreignOf(s).active {
		if strings.HasPrefix(key, albPrefix) {
			return true
		}
	}
	return false
}

// SkipsHTTPForItself reports whether it is that controller's annotation that leaves port 80 out. That speaks only for
// its own Ingress, where Hawser's speaks for the group.
func SkipsHTTPForItself(s model.Settings) bool {
	return s.SkipHTTP &&
		strings.HasPrefix(strings.ToLower(s.Annotations[annotation.IngressSkipHTTP].Foreign), albPrefix)
}

// hasOwnCheck is true in that controller's groups, where each Ingress names the check of its own Services.
func (s Subject) hasOwnCheck() bool {
	return s.Annotations[GroupName] != "" && s.Annotations[annotation.IngressMonitorPath] == "" &&
		!s.checksAnotherPort()
}

// checksAnotherPort means that healthcheck-path is not for the port that Hawser checks, where it might always fail.
func (s Subject) checksAnotherPort() bool {
	port := lenient.Word(s.Annotations[albPrefix+"healthcheck-port"])
	return port != "" && port != "traffic-port"
}

// OwnCheck returns the health check of an Ingress's pools, if that is not a setting of the whole load balancer.
func (s Subject) OwnCheck() (model.Check, error) {
	if !s.hasOwnCheck() {
		return model.Check{}, nil
	}
	path := s.Foreign(healthCheckPath)
	if err := config.CheckMonitorPath(path); err != nil {
		return model.Check{}, err
	}
	return model.Check{Path: path}, nil
}

func unlessSwitchedOff(value string) (string, error) {
	if switchedOff(value) {
		return "", nil
	}
	return value, nil
}
