package model

import (
	"cmp"
	"slices"
)

// MaxPriority is the highest priority that a route gets. It leaves a module room below AWS's limit of 50,000.
const MaxPriority = 49_000

// Stage is the first half of a change: wanted's new pools and routes exist, and requests still go where they went.
func Stage(serving, wanted *LoadBalancer) *LoadBalancer {
	staged := *wanted
	staged.Default, staged.Ports = serving.Default, serving.Ports
	staged.Routes, staged.Pools = merge(serving, wanted)
	// A pool that stays may have a new node port.
	for i, pool := range staged.Pools {
		if current, stays := wanted.Pool(pool.Key); stays {
			staged.Pools[i] = current
		}
	}
	return &staged
}

// Switch has the same objects as Stage, with requests going where wanted says.
func Switch(serving, wanted *LoadBalancer) *LoadBalancer {
	switched := *wanted
	switched.Routes, switched.Pools = merge(wanted, serving)
	return &switched
}

// merge unites two descriptions. The routes that only off has are switched off, and rank after their equals.
func merge(on, off *LoadBalancer) ([]Route, []Pool) {
	routes, pools := slices.Clone(on.Routes), slices.Clone(on.Pools)
	for _, route := range off.Routes {
		if !slices.ContainsFunc(on.Routes, route.same) {
			route.Off = true
			routes = append(routes, route)
		}
	}
	for _, pool := range off.Pools {
		if _, have := on.Pool(pool.Key); !have {
			pools = append(pools, pool)
		}
	}
	slices.SortStableFunc(routes, func(a, b Route) int { return a.compare(b.Match) })
	slices.SortFunc(pools, byKey)
	return routes, pools
}

func (r Route) same(other Route) bool {
	return r.Match == other.Match && r.Backend.Pool == other.Backend.Pool && r.Reply == other.Reply &&
		r.Rewrite == other.Rewrite
}

// Reroutes reports whether going from serving to wanted sends any request elsewhere.
func Reroutes(serving, wanted *LoadBalancer) bool {
	samePort := func(a, b Port) bool { return a.Key() == b.Key() && a.Backend.Pool == b.Backend.Pool }
	return serving.DefaultPool() != wanted.DefaultPool() ||
		!slices.EqualFunc(serving.Routes, wanted.Routes, Route.same) ||
		!slices.EqualFunc(serving.Ports, wanted.Ports, samePort)
}

// Of returns the routes and ports of one owner.
func (lb *LoadBalancer) Of(owner string) *LoadBalancer {
	return &LoadBalancer{
		Routes: slices.DeleteFunc(slices.Clone(lb.Routes), func(r Route) bool { return r.Owner != owner }),
		Ports:  slices.DeleteFunc(slices.Clone(lb.Ports), func(p Port) bool { return p.Owner != owner }),
		Pools:  lb.Pools,
	}
}

// Active returns the part of lb that takes requests.
func Active(lb *LoadBalancer) *LoadBalancer {
	active := *lb
	active.Routes = slices.DeleteFunc(slices.Clone(lb.Routes), func(r Route) bool { return r.Off })
	used := active.usedPools()
	active.Pools = slices.DeleteFunc(slices.Clone(lb.Pools), func(p Pool) bool { return !used[p.Key] })
	for i := range active.Pools {
		active.Pools[i].Standby = false
	}
	return &active
}

func (lb *LoadBalancer) usedPools() map[string]bool {
	used := map[string]bool{}
	for _, backend := range lb.Backends() {
		used[backend.Pool] = true
	}
	return used
}

// ByPrecedence orders routes so that a request goes to the first that fits.
func ByPrecedence(a, b Route) int { return cmp.Or(a.compare(b.Match), cmp.Compare(a.Order, b.Order)) }

func byKey(a, b Pool) int { return cmp.Compare(a.Key, b.Key) }

// Arrange sorts a new description, and gives its routes rising priorities. A route keeps the one that it had before,
// and no other takes one that is still in use, because a cloud refuses two rules with one priority even for a moment.
func (lb *LoadBalancer) Arrange(previous []Route) {
	slices.SortFunc(lb.Pools, byKey)
	slices.SortFunc(lb.Routes, ByPrecedence)
	slices.SortFunc(lb.Ports, func(a, b Port) int { return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), a.Port-b.Port) })
	kept, taken := map[Match]int{}, map[int]bool{}
	for _, route := range previous {
		kept[route.Match], taken[route.Priority] = route.Priority, true
	}
	fitted := prioritise(lb.Routes, kept, taken)
	if !fitted {
		prioritise(lb.Routes, nil, taken)
	}
}

// prioritise spreads each run of new routes over the gap between its neighbours. It reports false if a gap
// is too small.
func prioritise(routes []Route, kept map[Match]int, taken map[int]bool) bool {
	low := 0
	for i := range routes {
		if priority := kept[routes[i].Match]; priority > low {
			routes[i].Priority, low = priority, priority
			continue
		}
		high, run := MaxPriority+1, 1
		for _, later := range routes[i+1:] {
			if kept[later.Match] > low {
				high = kept[later.Match]
				break
			}
			run++
		}
		low += max(1, (high-low)/(run+1))
		for taken[low] {
			low++
		}
		if low >= high {
			return false
		}
		routes[i].Priority = low
	}
	return true
}
