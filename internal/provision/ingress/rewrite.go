package ingress

import (
	"fmt"
	"regexp"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/expression"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// maxRewrite is the longest expression, and the longest replacement, that an ALB takes.
const maxRewrite = 1024

var (
	// prefixExpression is fixed text, and then one of the usual ways to say "and all that follows".
	prefixExpression = regexp.MustCompile(`^((?:[^*+?^$|\\()\[\]{}]|\\[.-])*?)` +
		`(?:(\((?:\?:)?(?:/\|\$|\$\|/)\)(?:\(\.\*\)|\.\*)?|\(/\.\*\)\?\$|\(/\.\*\|\$\))|` +
		`(?:/\?)?(?:\(\.\*\)|\.\*)|/\*|\(/\.\*\)\?|(\$))?\$?$`)
	rewriteTarget = regexp.MustCompile(`^/([A-Za-z0-9_.~/@:+-]|\$[1-9])*$`)
	groupNumber   = regexp.MustCompile(`\$[1-9]`)
)

// nginxPaths is how ingress-nginx's annotations have an Ingress's paths read.
type nginxPaths struct {
	// areExpressions is set by use-regex, and by a rewrite.
	areExpressions bool
	// target replaces the path before the request goes to the backend.
	target string
}

func nginxPathsOf(ingress *networkingv1.Ingress) nginxPaths {
	subject := subjectOf(ingress)
	useRegex, _ := lenient.Bool(subject.Foreign(guard.UseRegex)) // ingress-nginx too reads all else as false.
	target := subject.Foreign(guard.RewriteTarget)
	return nginxPaths{areExpressions: useRegex || target != "", target: target}
}

// isExpression reports whether a path is more than fixed text.
func (n nginxPaths) isExpression(path string) bool {
	return n.areExpressions && !expression.IsText(path)
}

// hostsWithExpressions finds the hosts with an expression that is served as one. Their other expressions then stay as
// they are written too, since ingress-nginx tries the longest first, and a prefix would be shorter.
func hostsWithExpressions(in Input) map[string]bool {
	hosts := map[string]bool{}
	for _, ingress := range in.Ingresses {
		nginx := nginxPathsOf(ingress)
		for _, rule := range ingress.Spec.Rules {
			for _, path := range pathsOf(rule) {
				match := model.Match{Host: strings.ToLower(rule.Host), Path: path.Path, Type: model.PathStartExpression}
				if nginx.isExpression(path.Path) && !prefixExpression.MatchString(path.Path) &&
					in.Limits.CheckMatch(match) == nil {
					hosts[match.Host] = true
				}
			}
		}
	}
	return hosts
}

// matchOfExpression prefers a prefix or an exact path that takes the same requests, which every module can express.
func (b *modelBuilder) matchOfExpression(host, written string) (model.Match, error) {
	asWritten := model.Match{Host: host, Path: written, Type: model.PathStartExpression}
	parts := prefixExpression.FindStringSubmatch(written)
	if err := b.Limits.CheckMatch(asWritten); parts == nil || err == nil && b.expressionHosts[host] {
		return asWritten, err
	}
	text, wholeSegments, exact := strings.ReplaceAll(parts[1], `\`, ""), parts[2] != "", parts[3] != ""
	match := model.Match{Host: host, Path: text, Type: model.PathType(networkingv1.PathTypeImplementationSpecific)}
	switch {
	case exact:
		match.Type = model.PathExact
	case wholeSegments:
		match.Type = model.PathPrefix
	}
	if match.Path == "" {
		match.Path = "/"
	}
	return match, nil
}

// rewriteOf returns what happens to a path on its way to the backend. It is empty if the path stays as it is.
func (b *modelBuilder) rewriteOf(n nginxPaths, path string) (model.Rewrite, error) {
	text, keepsRest := strings.CutSuffix(path, "(.*)")
	unchanged := n.target == path || keepsRest && n.target == text+"$1"
	if n.target == "" || unchanged || strings.HasPrefix(path, model.ACMEPath) {
		return model.Rewrite{}, nil
	}
	refuse := func(why string) (model.Rewrite, error) {
		return model.Rewrite{}, fmt.Errorf("annotation %s: %s; to pass the path on unchanged, list it in %s",
			guard.RewriteTarget, why, annotation.IngressIgnore)
	}
	// The target replaces the whole path, and not only the part that matched.
	rewrite := model.Rewrite{Regex: "^" + strings.TrimSuffix(path, "$") + ".*$", Replace: n.target}
	if keepsRest {
		rewrite.Regex = "^" + path + "$"
	}
	compiled, err := regexp.Compile(rewrite.Regex)
	switch {
	case b.Limits.Features.Require(model.PathRewrites) != nil:
		return refuse(b.Limits.Features.Require(model.PathRewrites).Error())
	case err != nil || max(len(rewrite.Regex), len(n.target)) > maxRewrite || !rewriteTarget.MatchString(n.target):
		return refuse(fmt.Sprintf("%q is not a path such as /v1/$2", n.target))
	}
	for _, group := range groupNumber.FindAllString(n.target, -1) {
		if int(group[1]-'0') > compiled.NumSubexp() {
			return refuse("the path has no group " + group)
		}
	}
	return rewrite, nil
}
