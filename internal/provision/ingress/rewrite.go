package ingress

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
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

// hostsWithExpressions finds the hosts whose expressions all stay as they are written. ingress-nginx tries the longest
// first, and a prefix is shorter than the expression that it stands for.
func (b *modelBuilder) hostsWithExpressions() map[string]bool {
	hosts := map[string]bool{}
	for _, e := range b.entries {
		written := model.Match{Host: strings.ToLower(e.host), Path: e.Path, Type: model.PathStartExpression}
		if hosts[written.Host] || !e.nginx.isExpression(e.Path) || b.Limits.CheckMatch(written) != nil {
			continue
		}
		plain, has := plainFormOf(written)
		overtakes := func(other entry) bool {
			rival := model.Match{Host: strings.ToLower(other.host), Path: other.Path, Type: model.PathText}
			if other.nginx.isExpression(other.Path) {
				rival, _ = plainFormOf(rival)
			}
			return rival.Host == plain.Host && len(other.Path) < len(e.Path) &&
				len(rival.Path) >= len(plain.Path) && rival.Overlaps(plain) && plain.Type != model.PathExact
		}
		hosts[written.Host] = !has || slices.ContainsFunc(b.entries, overtakes)
	}
	return hosts
}

// plainFormOf returns the prefix or the exact path that takes the same requests as an expression, if there is one.
func plainFormOf(written model.Match) (_ model.Match, has bool) {
	parts := prefixExpression.FindStringSubmatch(written.Path)
	if parts == nil {
		return written, false
	}
	text, wholeSegments, exact := strings.ReplaceAll(parts[1], `\`, ""), parts[2] != "", parts[3] != ""
	match := model.Match{Host: written.Host, Path: cmp.Or(text, "/"), Type: model.PathText}
	switch {
	case exact:
		match.Type = model.PathExact
	case wholeSegments:
		match.Type = model.PathPrefix
	}
	return match, true
}

// matchOfExpression prefers the plain form, which every module can express.
func (b *modelBuilder) matchOfExpression(host, path string) (model.Match, error) {
	written := model.Match{Host: host, Path: path, Type: model.PathStartExpression}
	plain, has := plainFormOf(written)
	if err := b.Limits.CheckMatch(written); !has || err == nil && b.expressionHosts[host] {
		return written, err
	}
	return plain, nil
}

// capturesRest is a path whose one group takes all that follows some text.
var capturesRest = regexp.MustCompile(`^([^(]*)\([^()|]*\.\*\)\$?$`)

// keeps reports whether the rewrite gives each request the path that it had.
func (n nginxPaths) keeps(path string) bool {
	parts := capturesRest.FindStringSubmatch(path)
	// Every path starts with a slash, so there that one is not optional.
	return n.target == "" || n.target == path ||
		parts != nil && (n.target == parts[1]+"$1" || parts[1] == "/?" && n.target == "/$1")
}

// rewriteOf returns what happens to a path on its way to the backend. It is empty if the path stays as it is.
func (b *modelBuilder) rewriteOf(n nginxPaths, path string) (model.Rewrite, error) {
	if n.keeps(path) || strings.HasPrefix(path, model.ACMEPath) {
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
