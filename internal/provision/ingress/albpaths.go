package ingress

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// albPaths is how the AWS Load Balancer Controller has an Ingress's ImplementationSpecific paths read.
type albPaths struct {
	// haveWildcards is set for every Ingress that was written for that controller.
	haveWildcards bool
	// areExpressions is set by use-regex-path-match.
	areExpressions bool
}

func albPathsOf(ingress *networkingv1.Ingress) albPaths {
	subject := subjectOf(ingress)
	useRegex, _ := lenient.Bool(subject.Foreign(guard.RegexPathMatch))
	return albPaths{haveWildcards: subject.IsForALB(), areExpressions: useRegex}
}

// isWholePath reports whether a path without a wildcard is exact, as it is to an ALB. A refused one stays wide. So does
// "/" where nothing else is for the rest of its host, since whoever wrote that has not left the rest out on purpose.
func (b *modelBuilder) isWholePath(e entry) bool {
	if e.Path == "" || b.Refused[e.ingress.Name] != "" {
		return false
	}
	takesRest := func(other entry) bool {
		isPrefix := ptr.Deref(other.PathType, "") == networkingv1.PathTypePrefix
		takesAll := other.Path == "" || other.Path == "/*" || other.Path == "/" && isPrefix
		return takesAll && model.Match{Host: other.host, AnyDepth: true}.TakesHost(e.host)
	}
	hasDefault := func(i *networkingv1.Ingress) bool { return i.Spec.DefaultBackend != nil }
	return e.Path != "/" || b.isAction(e.Backend) ||
		slices.ContainsFunc(b.entries, takesRest) || slices.ContainsFunc(b.Ingresses, hasDefault)
}

var wildcards = strings.NewReplacer(`\*`, ".*", `\?`, ".")

// withWildcards returns the match for a path in which * stands for any text and ? for any character.
func withWildcards(match model.Match, path string) model.Match {
	match.Path, match.Type = wildcards.Replace(regexp.QuoteMeta(path)), model.PathExpression
	return match
}

// withExpression returns the match for an expression, which an Ingress has to write after a slash. AWS does not say
// whether one without anchors has to fit the whole path, so it gets the reading that serves the least.
func withExpression(match model.Match, path string, closes bool) model.Match {
	match.Path, match.Type = strings.TrimPrefix(path, "/"), model.PathStartExpression
	switch {
	case strings.HasPrefix(match.Path, "^"):
	case closes:
		match.Path = ".*(?:" + match.Path + ")"
	default:
		match.Type = model.PathExpression
	}
	return match
}

var plainOrWildcardHost = regexp.MustCompile(`^(\*\.)?[^*?]+$`)

// addedByConditions returns the hosts and paths that the annotation conditions.NAME adds to an entry's own. Such an
// Ingress is refused, and they have to be closed with it.
func addedByConditions(e entry) (added []entry) {
	if e.Backend.Service == nil {
		return nil
	}
	var conditions []struct{ HostHeaderConfig, PathPatternConfig struct{ Values []string } }
	text := subjectOf(e.ingress).Foreign(guard.ConditionPrefix + e.Backend.Service.Name)
	if json.Unmarshal([]byte(text), &conditions) != nil {
		return nil
	}
	hosts, paths := []string{e.host}, []entry{e}
	for _, condition := range conditions {
		hosts = append(hosts, condition.HostHeaderConfig.Values...)
		for _, pattern := range condition.PathPatternConfig.Values {
			other := e
			other.Path, other.PathType, other.alb.areExpressions = pattern, nil, false
			paths = append(paths, other)
		}
	}
	for _, host := range hosts {
		// No route can have a wildcard within a name.
		if !plainOrWildcardHost.MatchString(host) {
			host = ""
		}
		for _, path := range paths {
			path.host = host
			added = append(added, path)
		}
	}
	return added[1:]
}
