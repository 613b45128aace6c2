package ingress

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
)

const answersWithError = "it answers with an error"

// mayKeep reports whether a backend that was serving stands in for one that is invalid, perhaps for a moment.
func (b *modelBuilder) mayKeep(old model.Backend, err error) bool {
	pool, _ := b.serving().Pool(old.Pool)
	fault, _ := errors.AsType[*lookup.Fault](err)
	lasts := fault != nil && (fault.Cause == lookup.Unprotected || fault.Cause == lookup.Unspoken) ||
		errors.Is(err, errResource) ||
		errors.Is(err, errAction)
	return pool.HasService() && !pool.Fallback && !b.lb.Forbidden[pool.Key] && !lasts
}

func (b *modelBuilder) addDefault(ingresses []*networkingv1.Ingress) {
	var owner *networkingv1.Ingress
	for _, ingress := range ingresses {
		written := ingress.Spec.DefaultBackend
		switch {
		case written == nil:
		case owner != nil:
			if written.String() != owner.Spec.DefaultBackend.String() {
				b.report(ingress.Name, model.ReasonConflict,
					"the default backend is ignored, because the older Ingress %s has one", owner.Name)
			}
		default:
			backend, err := b.httpBackend(ingress.Name, *written)
			old := ptr.Deref(b.serving().Default, model.Backend{})
			b.forbidPlainText(ingress.Name, old)
			if err != nil {
				kept := b.mayKeep(old, err)
				b.report(ingress.Name, model.ReasonBackend, "the default backend: %v; %s", err, outcome(kept))
				if !kept {
					continue
				}
				backend = b.keep(old)
			}
			owner, b.lb.Default = ingress, &backend
		}
	}
}

func (b *modelBuilder) addFallback() {
	if b.lb.Default != nil {
		return
	}
	pool := b.Fallback
	if b.FallbackErr != nil {
		b.report(b.Ingresses[0].Name, model.ReasonBackend, "the configuration's fallback-service: %v", b.FallbackErr)
		if old, _ := b.serving().Pool(b.serving().DefaultPool()); old.Fallback {
			pool = &old
		}
	}
	if pool != nil {
		b.pools[pool.Key], b.lb.Default = *pool, &model.Backend{Pool: pool.Key}
	}
}

// pathsOf gives a rule without http one path, with no backend, that catches its whole host.
func pathsOf(rule networkingv1.IngressRule) []networkingv1.HTTPIngressPath {
	if rule.HTTP == nil {
		return make([]networkingv1.HTTPIngressPath, 1)
	}
	return rule.HTTP.Paths
}

var (
	// starPath is the habit of ALB and GCE users. In a regular expression the star would follow a dot or a bracket.
	starPath = regexp.MustCompile(`^(/[^*]*[^*.)\]]|/)\*$`)
	pattern  = regexp.MustCompile(`[*^|\\\[?{]|\.\+|\$$|\(\.`)
)

// matchOf reads a star at the end of a path as "and anything after". A template gets the path as it was written.
func (b *modelBuilder) matchOf(n nginxPaths, host string, path networkingv1.HTTPIngressPath) (model.Match, error) {
	if n.isExpression(path.Path) {
		return b.matchOfExpression(strings.ToLower(host), path.Path)
	}
	pathType := ptr.Deref(path.PathType, networkingv1.PathTypeImplementationSpecific)
	match := model.Match{Host: strings.ToLower(host), Path: path.Path, Type: model.PathType(pathType)}
	if b.Limits.Check != nil && pathType == networkingv1.PathTypeImplementationSpecific {
		match.Path = starPath.ReplaceAllString(match.Path, "$1")
	}
	return match, nil
}

func (b *modelBuilder) addRules(ingress *networkingv1.Ingress) {
	nginx := nginxPathsOf(ingress)
	for _, rule := range ingress.Spec.Rules {
		for _, path := range pathsOf(rule) {
			match, err := b.matchOf(nginx, rule.Host, path)
			switch {
			case err != nil:
				b.report(ingress.Name, model.ReasonPath, "the path %q is left out: %v", path.Path, err)
			case rule.HTTP != nil:
				b.addRoute(ingress.Name, match, path, nginx)
			case rule.Host == "":
			case ingress.Spec.DefaultBackend != nil:
				path.Backend = *ingress.Spec.DefaultBackend
				b.addRoute(ingress.Name, match, path, nginxPaths{})
			case b.lb.Default != nil:
				claimed := b.claim(ingress.Name, match, match.String())
				if claimed {
					b.appendRoute(match, *b.lb.Default, model.Rewrite{})
				}
			}
		}
	}
}

func (b *modelBuilder) addRoute(ingress string, match model.Match, written networkingv1.HTTPIngressPath, n nginxPaths) {
	claimed := b.claim(ingress, match, match.String())
	if !claimed {
		return
	}
	if b.Limits.Check != nil && !match.HasExpression() && pattern.MatchString(match.Path) {
		b.report(ingress, model.ReasonLiteralPath, "%s looks like a pattern, but is taken letter by letter; "+
			"to match all that is under a path, write that path with pathType Prefix", match)
	}
	rewrite, err := b.rewriteOf(n, written.Path)
	if err := cmp.Or(err, b.Limits.CheckMatch(match)); err != nil {
		b.report(ingress, model.ReasonPath, "%s: %v; %s", match, err, answersWithError)
		b.dead = append(b.dead, match)
		return
	}
	backend, err := b.httpBackend(ingress, written.Backend)
	old, _ := b.serving().Route(match)
	b.forbidPlainText(ingress, old.Backend)
	switch {
	case err == nil:
		b.appendRoute(match, backend, rewrite)
	case b.mayKeep(old.Backend, err):
		b.report(ingress, model.ReasonBackend, "%s: %v; %s", match, err, outcome(true))
		b.appendRoute(match, b.keep(old.Backend), old.Rewrite)
	default:
		b.report(ingress, model.ReasonBackend, "%s: %v; %s", match, err, answersWithError)
		b.dead = append(b.dead, match)
	}
}

func (b *modelBuilder) appendRoute(match model.Match, backend model.Backend, rewrite model.Rewrite) {
	route := model.Route{Match: match, Backend: backend, Rewrite: rewrite, Order: len(b.lb.Routes)}
	b.lb.Routes = append(b.lb.Routes, route)
}

// appendError adds a route that answers with an error.
func (b *modelBuilder) appendError(match model.Match) {
	b.pools[model.Unavailable.Key] = model.Unavailable
	b.appendRoute(match, model.Backend{Pool: model.Unavailable.Key}, model.Rewrite{})
}

// addDeadEnds keeps the requests of a path that is not served from a wider one, which may lack its protection.
// Where nothing else would take them, they get an error without a route.
func (b *modelBuilder) addDeadEnds() {
	for _, ingress := range b.Ingresses {
		if b.Refused[ingress.Name] == "" {
			continue
		}
		for _, rule := range ingress.Spec.Rules {
			for _, path := range pathsOf(rule) {
				match, err := b.matchOf(nginxPathsOf(ingress), rule.Host, path)
				if err == nil && (rule.HTTP != nil || rule.Host != "") {
					b.dead = append(b.dead, match)
				}
			}
		}
	}
	live := slices.Clone(b.lb.Routes)
	for _, match := range b.dead {
		wider := func(r model.Route) bool { return match.Precedes(r.Match) && match.Overlaps(r.Match) }
		_, taken := b.lb.Route(match)
		if !taken && (b.lb.Default != nil || slices.ContainsFunc(live, wider)) {
			b.appendError(match)
		}
	}
}

// addRedirects keeps every host off plain HTTP. It does not wait for a certificate, which may never come.
func (b *modelBuilder) addRedirects() {
	if !b.Settings.RedirectToHTTPS || b.Settings.SkipHTTP {
		return
	}
	seen := map[string]bool{}
	for _, ingress := range b.Ingresses {
		var hosts []string
		for _, rule := range ingress.Spec.Rules {
			hosts = append(hosts, rule.Host)
		}
		for _, entry := range ingress.Spec.TLS {
			hosts = append(hosts, entry.Hosts...)
		}
		// A default backend takes every host.
		if len(hosts) == 0 || ingress.Spec.DefaultBackend != nil {
			hosts = append(hosts, "")
		}
		for _, host := range hosts {
			match := model.Match{Host: strings.ToLower(host), Redirect: true}
			if seen[match.Host] || isSolver(ingress) {
				continue
			}
			seen[match.Host] = true
			if err := b.Limits.CheckMatch(match); err != nil {
				b.report(ingress.Name, model.ReasonPath, "%s: %v; plain HTTP gets an error instead", match, err)
				b.appendError(match)
				continue
			}
			b.lb.Routes = append(b.lb.Routes, model.Route{Match: match})
		}
	}
}
