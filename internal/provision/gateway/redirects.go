package gateway

import (
	"net/http"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/provision/model"
)

// checkRedirects goes through the routes in order, since what a cloud can do depends on those that come before.
func (t *table) checkRedirects() {
	named := t.namedHosts()
	for i := range t.lb.Routes {
		route := &t.lb.Routes[i]
		var err error
		switch {
		case !route.Reply.IsRedirect():
		case t.limits.Basic:
			err = errBasic
		case t.limits.CheckRedirect != nil:
			// One that is carried over from what serves stays as it is.
			if _, claimed := t.holders[route.Match]; claimed && t.limits.RedirectsToFixedNames {
				t.limitToHosts(route, named)
			}
			err = t.limits.CheckRedirect(*route, t.lb.Routes[:i])
		}
		if err != nil {
			t.refused[t.holders[route.Match].claim] = err
			t.answer(route, http.StatusInternalServerError)
		}
	}
}

// namedHosts returns the hosts that the Gateway's listeners, routes and certificates name, but for wildcards.
func (t *table) namedHosts() (hosts []string) {
	for _, l := range t.lb.Listeners {
		for _, section := range l.Sections {
			hosts = append(hosts, section.Host)
		}
	}
	for _, route := range t.lb.Routes {
		hosts = append(hosts, route.Host)
	}
	for _, certificate := range t.lb.Certificates {
		hosts = append(hosts, certificate.Hosts...)
	}
	slices.Sort(hosts)
	return slices.DeleteFunc(slices.Compact(hosts), standsForMany)
}

func standsForMany(host string) bool { return host == "" || strings.HasPrefix(host, "*") }

// limitToHosts has a redirect that keeps the request's host do so for the named ones. It stays one route, since a route
// for each host would rank above the other rules for any host, such as that of an ACME challenge.
func (t *table) limitToHosts(route *model.Route, named []string) {
	hosts := slices.DeleteFunc(slices.Clone(named), func(host string) bool { return !route.TakesHost(host) })
	if route.Reply.Host != "" || !standsForMany(route.Host) || len(hosts) == 0 {
		return
	}
	reply := route.Reply
	reply.OnlyFor = strings.Join(hosts, " ")
	t.answer(route, http.StatusInternalServerError)
	route.Reply = reply
}
