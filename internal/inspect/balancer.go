package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// Balancer is what the state of a load balancer that Hawser built says of it.
type Balancer struct {
	// LastRun is nil until an apply has ended.
	LastRun *state.Run `json:"lastRun,omitempty"`
	// Trouble is a held plan, a failed run or a wait. It is nil if all that was asked for is served.
	Trouble *Condition `json:"trouble,omitempty"`
	// Routes are those that serve now, first match first.
	Routes []Route `json:"routes"`
}

// Route is one way through a load balancer, with the health of the pool at its end.
type Route struct {
	Match   string `json:"match"`
	Backend string `json:"backend"`
	Level   Level  `json:"level"`
	// Targets is nil if no binding fills a pool for it.
	Targets *v1beta1.TargetCounts `json:"targets,omitempty"`
	// Owner is the route object that asks for it, where there is one.
	Owner string `json:"owner,omitempty"`
}

// String gives the route in one line.
func (r Route) String() string {
	line := r.Match + " → " + r.Backend
	switch n := r.Targets; {
	case n == nil:
		return line
	case n.Unchecked > 0:
		return fmt.Sprintf("%s (%d of %d registered, with no health check)", line, n.Registered, n.Wanted)
	default:
		return fmt.Sprintf("%s (%d of %d healthy)", line, n.Healthy, n.Wanted)
	}
}

// readBalancer returns nil for a load balancer that has no state. home is Hawser's namespace.
func readBalancer(ctx context.Context, c client.Reader, home string, key client.ObjectKey) (*Balancer, error) {
	record, err := state.Store{Reader: c, Namespace: home}.Peek(ctx, key.Name)
	if record == nil || record.Namespace != key.Namespace {
		return nil, err
	}
	b := &Balancer{Routes: []Route{}}
	if !record.LastRun.At.IsZero() {
		b.LastRun = &record.LastRun
	}
	if trouble := record.Trouble; trouble.Reason != "" {
		b.Trouble = &Condition{Stalled, trouble.Reason, trouble.Message}
		if trouble.Reason == provision.ReasonWaiting {
			b.Trouble.State = Reconciling
		}
	}
	lb := record.Serving
	if lb == nil {
		return b, nil
	}
	counts, err := feedCounts(ctx, c, record)
	add := func(match, owner string, backend model.Backend) {
		pool, _ := lb.Pool(backend.Pool)
		for _, route := range routesTo(pool, counts) {
			route.Match, route.Owner = match, owner
			b.Routes = append(b.Routes, route)
		}
	}
	for _, route := range lb.Routes {
		switch {
		case route.Redirect:
			match := "http://" + cmp.Or(route.Host, "*")
			b.Routes = append(b.Routes, Route{Match: match, Backend: "a redirect to HTTPS", Level: OK})
		case route.Reply.Status != 0:
			b.Routes = append(b.Routes, replyRoute(route))
		default:
			add(describeMatch(route.Match), route.Owner, route.Backend)
		}
	}
	if lb.Default != nil {
		add("any other request", "", *lb.Default)
	}
	for _, port := range lb.Ports {
		add(fmt.Sprint(port.Protocol, " port ", port.Port), port.Owner, port.Backend)
	}
	return b, err
}

func describeMatch(m model.Match) string {
	text := fmt.Sprintf("%s%s (%s)", cmp.Or(m.Host, "*"), m.Path, m.Type)
	for _, part := range [][2]string{
		{"on listener", m.Listener}, {"with method", m.Method},
		{"with headers", string(m.Headers)}, {"with headers that match", string(m.HeaderExpressions)},
		{"with query", string(m.Query)},
	} {
		if part[1] != "" {
			text += " " + part[0] + " " + part[1]
		}
	}
	return text
}

func replyRoute(route model.Route) Route {
	reply := route.Reply
	out := Route{Match: describeMatch(route.Match), Owner: route.Owner, Level: OK}
	switch {
	case reply.IsRedirect():
		out.Backend = fmt.Sprintf("a redirect (%d) to %s", reply.Status, redirectTarget(route))
	case reply.MediaType != "":
		out.Backend = fmt.Sprintf("a fixed reply (%d)", reply.Status)
	case reply.Status == http.StatusNotFound:
		out.Backend = "404"
	default:
		out.Backend, out.Level = cannotBeServed, Failure
	}
	return out
}

// redirectTarget leaves out the scheme and the port where the redirect keeps the request's.
func redirectTarget(route model.Route) string {
	reply := route.Reply
	target := cmp.Or(reply.Host, route.Host, "*")
	if reply.Scheme != "" {
		target = reply.Scheme + "://" + target
	}
	if reply.Port != 0 {
		target += fmt.Sprintf(":%d", reply.Port)
	}
	return target + reply.Path
}

const cannotBeServed = "an error, since it cannot be served; the events or the route's conditions say why"

// countsOf returns nil for a feed that has no binding, or whose binding the caller may not read.
type countsOf func(model.Feed) *v1beta1.TargetCounts

func feedCounts(ctx context.Context, c client.Reader, record *state.Record) (countsOf, error) {
	byNamespace := map[string]*v1beta1.TargetBindingList{}
	var errs []error
	for _, pool := range record.Serving.Pools {
		for _, feed := range pool.Feeds() {
			if byNamespace[feed.Namespace] == nil {
				byNamespace[feed.Namespace] = &v1beta1.TargetBindingList{}
				errs = append(errs, c.List(ctx, byNamespace[feed.Namespace],
					client.InNamespace(cmp.Or(feed.Namespace, record.Namespace)),
					client.MatchingLabels{annotation.LoadBalancer: record.ID}))
			}
		}
	}
	return func(feed model.Feed) *v1beta1.TargetCounts {
		for _, b := range byNamespace[feed.Namespace].Items {
			fills := b.Status.Pool != "" && b.Status.Pool == record.Outputs.Pools[feed.Into]
			if fills && (!feed.Weighted || b.Spec.Service.Name == feed.Service) {
				return &b.Status.Targets
			}
		}
		return nil
	}, errors.Join(errs...)
}

// routesTo returns a route without a match for each Service of a pool.
func routesTo(pool model.Pool, counts countsOf) (routes []Route) {
	if !pool.HasService() {
		return []Route{{Backend: cannotBeServed, Level: Failure}}
	}
	for _, feed := range pool.Feeds() {
		n := counts(feed)
		route := Route{Backend: fmt.Sprintf("service/%s:%d", feed.Service, feed.Port), Targets: n, Level: OK}
		if feed.Namespace != "" && !feed.Fallback {
			route.Backend += " in namespace " + feed.Namespace
		}
		switch {
		case feed.Key == model.ErrorKey:
			route = Route{Backend: cannotBeServed, Level: Failure}
		case feed.Weight == 0:
			route.Targets = nil
		case n == nil:
			route.Level = Unknown
		case n.Healthy+n.Unchecked == 0:
			route.Level = Failure
		case n.Healthy+n.Unchecked < n.Wanted:
			route.Level = Warning
		}
		if len(pool.Shares) > 0 {
			route.Backend = fmt.Sprintf("weight %d: %s", feed.Weight, route.Backend)
		}
		routes = append(routes, route)
	}
	return routes
}

// AddBalancers completes the rows of Ingresses and Gateways from their states, where the caller may read those.
// home finds Hawser's namespace, and is called only if there is such a row.
func AddBalancers(ctx context.Context, c client.Reader, home func() string, rows []Row) {
	for i, row := range rows {
		if row.balancerID == "" {
			continue
		}
		b, _ := readBalancer(ctx, c, home(), client.ObjectKey{Namespace: row.Namespace, Name: row.balancerID})
		rows[i].Balancer = b
		// What is wrong with an annotation or a binding is often the cause, and then says more.
		if b != nil && b.Trouble != nil && (row.State != Stalled || b.Trouble.Reason == driver.ReasonHeld) {
			rows[i].Condition = *b.Trouble
		}
	}
}

// balancerFindings lists the routes of one owner, or all if that is empty.
func (inv *inventory) balancerFindings(ctx context.Context, key client.ObjectKey, owner string) []Finding {
	b, err := readBalancer(ctx, inv.Client, inv.Own, key)
	if b == nil && err != nil {
		return []Finding{finding(Unknown, "load balancer", "its runs and routes are left out: %v", err)}
	}
	if b == nil {
		return nil
	}
	var found []Finding
	if run := b.LastRun; run != nil {
		last := finding(OK, "last run", "%s, at %s", run.Plan, run.At.Format(time.RFC3339))
		if run.Error != "" {
			last.Level, last.Message = Failure, last.Message+", failed: "+run.Error
		}
		found = append(found, last)
	}
	if b.Trouble != nil {
		level := Failure
		if b.Trouble.State == Reconciling {
			level = Warning
		}
		found = append(found, finding(level, b.Trouble.Reason, "%s", b.Trouble.Message))
	}
	for _, route := range b.Routes {
		if owner == "" || route.Owner == owner {
			found = append(found, finding(route.Level, "route", "%s", route))
		}
	}
	return found
}
