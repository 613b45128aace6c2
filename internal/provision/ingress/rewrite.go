package ingress

import (
	"cmp"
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

// prefixExpression is fixed text, and then one of the usual ways to say "and all that follows".
var prefixExpression = regexp.MustCompile(`^((?:[^*+?^$|\\()\[\]{}]|\\[.-])*?)` +
	`(?:(\((?:\?:)?(?:/\|\$|\$\|/)\)(?:\(\.\*\)|\.\*)?|\(/\.\*\)\?\$|\(/\.\*\|\$\))|` +
	`(?:/\?)?(?:\(\.\*\)|\.\*)|/\*|\(/\.\*\)\?|(\$))?\$?$`)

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
func (b *modelBuilder) hostsWithExpressions() map[string]bool {
	hosts := map[string]bool{}
	for _, e := range b.entries {
		match := model.Match{Host: strings.ToLower(e.host), Path: e.Path, Type: model.PathStartExpression}
		if e.nginx.isExpression(e.Path) && !prefixExpression.MatchString(e.Path) && b.Limits.CheckMatch(match) == nil {
			hosts[match.Host] = true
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
	match := model.Match{Host: host, Path: text, Type: model.PathText}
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
	rewrite, err := replacing(path, n.target)
	if err := cmp.Or(b.Limits.Features.Require(model.PathRewrites), err); err != nil {
		return model.Rewrite{}, fmt.Errorf("annotation %s: %w; to pass the path on unchanged, list it in %s",
			guard.RewriteTarget, err, annotation.IngressIgnore)
	}
	return model.Rewrite{Regex: rewrite.Regex, Replace: rewrite.Replace}, nil
}

func replacing(path, target string) (expression.Rewrite, error) {
	e, err := expression.Parse(path, expression.Start)
	if err != nil {
		return expression.Rewrite{}, err
	}
	return e.ReplaceWith(target)
}
