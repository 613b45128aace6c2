package ingress

import (
	"cmp"
	"errors"
	"regexp"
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
		errors.Is(err, errResource) || errors.Is(err, errAction)
	return pool.HasService() && !pool.Fallback && !b.lb.Forbidden[pool.Key] && !lasts
}

func (b *modelBuilder) addDefault() {
	var owner *networkingv1.Ingress
	for _, ingress := range b.Ingresses {
		written := ingress.Spec.DefaultBackend
		switch {
		case written == nil:
		case b.Refused[ingress.Name] != "":
			b.lb.Refused[model.Match{}] = true
		case owner != nil:
			if written.String() != owner.Spec.DefaultBackend.String() {
				b.report(ingress.Name, model.ReasonConflict,
					"the default backend is ignored, because the older Ingress %s has one", owner.Name)
			}
		// Only a rule can take an action, so it gets one that comes last and fits every request.
		// The same goes for a default backend that is on only one port.
		case b.isAction(*written) && b.Limits.Features.Has(model.Actions), b.onlyListener(ingress) != "":
			last := entry{HTTPIngressPath: networkingv1.HTTPIngressPath{Backend: *written}, ingress: ingress}
			if b.isOrdered() {
				last.rank = len(b.entries) + 1
			}
			owner, b.entries = ingress, append(b.entries, last)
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

var (
	// starPath is the habit of ALB and GCE users. In a regular expression the star would follow a dot or a bracket.
	starPath = regexp.MustCompile(`^(/[^*]*[^*.)\]]|/)\*$`)
	pattern  = regexp.MustCompile(`[*^|\\\[?{]|\.\+|\$$|\(\.`)
)

// matchOf reads a star at the end of a path as "and anything after". A template gets the path as it was written.
// With an error, it returns the expression that cannot be served.
func (b *modelBuilder) matchOf(e entry) (model.Match, error) {
	const specific = networkingv1.PathTypeImplementationSpecific
	if e.nginx.isExpression(e.Path) {
		return b.matchOfExpression(strings.ToLower(e.host), e.Path)
	}
	pathType := ptr.Deref(e.PathType, specific)
	// To ingress-nginx, even plain text is then an expression, which goes on past the end of a segment.
	// An exact path is widened only to keep clients out, and a template gets a path that serves as it was written.
	widens := pathType == networkingv1.PathTypePrefix && e.Path != "/" && b.Limits.Check != nil
	if e.nginx.areExpressions && (widens || b.closes(e)) {
		pathType = specific
	}
	match := model.Match{Host: strings.ToLower(e.host), Path: e.Path, Type: model.PathType(pathType)}
	if b.Limits.Check == nil {
		return match, nil
	}
	// An ALB's own wildcard takes any number of labels.
	match.AnyDepth = match.Wildcard() && e.alb.haveWildcards && b.closes(e)
	if pathType != specific || e.wholeHost {
		return match, nil
	}
	match.Path = starPath.ReplaceAllString(match.Path, "$1")
	switch {
	case e.alb.areExpressions:
		match = withExpression(match, e.Path, b.closes(e))
	case e.alb.haveWildcards && strings.ContainsAny(match.Path, "*?"):
		match = withWildcards(match, e.Path)
	case e.alb.haveWildcards && match.Path == e.Path && b.isWholePath(e):
		match.Type = model.PathExact
	default:
		return match, nil
	}
	return match, b.Limits.CheckMatch(match)
}

func (b *modelBuilder) addEntry(e entry) {
	name := e.ingress.Name
	match, err := b.matchOf(e)
	match.Listener = e.listener
	route := model.Route{Match: match, Rank: e.rank, Source: name}
	refused := b.Refused[name] != ""
	if refused && !e.wholeHost {
		b.lb.Refused[match] = true
	}
	switch {
	case e.wholeHost && e.host == "":
	case err != nil && b.closes(e):
		route.Match = match.Around()
		b.report(
			name,
			model.ReasonPath,
			"the path %q cannot be matched: %v; all that starts with %s answers with an error",
			e.Path,
			err,
			route.Path,
		)
		b.dead, b.widened = append(b.dead, route), append(b.widened, route)
	case err != nil:
		b.report(name, model.ReasonPath, "the path %q is left out: %v", e.Path, err)
	case refused:
		if _, taken := b.owners[match]; e.rank > 0 && !taken {
			b.owners[match] = name // A later rule with the same match must not get its requests.
		}
		b.dead = append(b.dead, route)
		b.closeInAnyCase(e, route)
	case !e.wholeHost:
		b.addRoute(e, route)
	case e.ingress.Spec.DefaultBackend != nil:
		e.Backend, e.nginx = *e.ingress.Spec.DefaultBackend, nginxPaths{}
		b.addRoute(e, route)
	case b.lb.Default != nil && b.claim(name, match, match.String()):
		route.Backend = *b.lb.Default
		b.appendRoute(route)
	}
}

// addRoute takes a route that has only its match and its place yet.
func (b *modelBuilder) addRoute(e entry, route model.Route) {
	name := e.ingress.Name
	act, actionErr := b.actionOf(e)
	listener, applies := act.listenerOn(b.lb)
	applies = applies && (listener == "" || route.On(listener))
	route.Listener = cmp.Or(route.Listener, listener)
	match := route.Match
	if !applies || !b.claim(name, match, match.String()) {
		return
	}
	if b.Limits.Check != nil && !match.HasExpression() && pattern.MatchString(match.Path) {
		b.report(name, model.ReasonLiteralPath, "%s looks like a pattern, but is taken letter by letter; "+
			"to match all that is under a path, write that path with pathType Prefix", match)
	}
	rewrite, err := b.rewriteOf(e.nginx, e.Path)
	if err := cmp.Or(err, b.Limits.CheckMatch(match)); err != nil {
		b.report(name, model.ReasonPath, "%s: %v; %s", match, err, answersWithError)
		b.dead = append(b.dead, route)
		return
	}
	var backend model.Backend
	switch {
	case actionErr != nil:
		err = actionErr
	case act.reply.Status != 0:
		route.Reply = act.reply
		b.appendRoute(route)
		return
	case len(act.targets) > 0:
		backend, err = b.forward(e, act.targets)
	default:
		backend, err = b.httpBackend(name, e.Backend)
	}
	old, _ := b.serving().Route(match)
	b.forbidPlainText(name, old.Backend)
	switch {
	case err == nil:
		route.Backend, route.Rewrite = backend, rewrite
		b.appendRoute(route)
	case b.mayKeep(old.Backend, err):
		b.report(name, model.ReasonBackend, "%s: %v; %s", match, err, outcome(true))
		route.Backend, route.Rewrite = b.keep(old.Backend), old.Rewrite
		b.appendRoute(route)
	default:
		b.report(name, model.ReasonBackend, "%s: %v; %s", match, err, answersWithError)
		b.dead = append(b.dead, route)
	}
}

func (b *modelBuilder) appendRoute(route model.Route) {
	route.Order = len(b.lb.Routes)
	b.lb.Routes = append(b.lb.Routes, route)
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
				b.appendError(match, 0)
				continue
			}
			b.lb.Routes = append(b.lb.Routes, model.Route{Match: match})
		}
	}
}
