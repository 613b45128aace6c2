package openstack

import (
	"context"
	"maps"
	"slices"

	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/tofu"
)

// This file is for a record that is older than the load balancer, as one from a backup is. Taken at its word, it would
// have requests sent back to where they once went, and the pools that serve them now deleted.

// inService is where the listeners of the record send requests now.
type inService struct {
	// listeners and policies are by the listener's key.
	listeners map[string]object
	policies  map[string][]object
}

// catchUp takes into the record the pools that it lacks, and the wanted routes that are served already.
func (c *cloud) catchUp(ctx context.Context) error {
	if !c.known[c.built.LoadBalancer] || c.built.LoadBalancer == "" {
		return nil // Serving the routes reports that.
	}
	listeners, err := c.builtListeners(ctx)
	if octavia.IsGone(err) {
		return nil
	} else if err != nil {
		return err
	}
	now := inService{listeners: listeners, policies: map[string][]object{}}
	for key, listener := range listeners {
		if now.policies[key], err = c.policies(ctx, listener.ID); err != nil {
			return err
		}
	}
	if err := c.adoptPools(ctx, now); err != nil {
		return err
	}
	c.Record.Serving = now.describe(c.Record.Serving, c.LoadBalancer, c.Record.Outputs.Pools)
	return c.Save(ctx)
}

// adoptPools adopts those that a listener uses and the state lacks. No run leaves such a pool behind.
func (c *cloud) adoptPools(ctx context.Context, now inService) error {
	// A copy of the module may have its pools at other addresses.
	isBuiltIn := func(r tofu.Resource) bool { return r.Module == "" && r.Type == TypePool && r.Name == "this" }
	unknown := slices.DeleteFunc(now.usedPools(), func(id string) bool { return id == "" || c.known[id] })
	if len(unknown) == 0 || !slices.ContainsFunc(c.state.Resources, isBuiltIn) {
		return nil
	}
	pools, err := c.parts(ctx, "pools", c.built.LoadBalancer)
	if err != nil {
		return err
	}
	ids := maps.Clone(c.Record.Outputs.Pools)
	for _, pool := range pools {
		formerStays := slices.ContainsFunc(pools, func(other object) bool { return other.ID == ids[pool.Name] })
		if !slices.Contains(unknown, pool.ID) || pool.Description != c.Record.OwnerTag() || formerStays {
			continue
		}
		c.replace(TypePool, pool.Name, map[string]any{"id": pool.ID, "loadbalancer_id": c.built.LoadBalancer})
		if pool.Monitor != "" {
			c.replace(TypeMonitor, pool.Name, map[string]any{"id": pool.Monitor, "pool_id": pool.ID})
		}
		ids[pool.Name] = pool.ID
	}
	if maps.Equal(ids, c.Record.Outputs.Pools) {
		return nil
	}
	// A run has to read the rest of their attributes.
	c.Record.Outputs.Pools, c.Record.Fingerprint = ids, ""
	return c.Record.SetState(c.state)
}

// replace puts an object into the state, in the place of any earlier one with its key. The provider does not read back
// what an object belongs to, so attributes has to say that.
func (c *cloud) replace(kind, key string, attributes map[string]any) {
	c.state.Forget(func(r tofu.Resource, i tofu.Instance) bool {
		return r.Module == "" && r.Type == kind && r.Name == "this" && i["index_key"] == key
	})
	c.state.Add(tofu.Registry+"/"+Provider, kind, "this", key, tofu.Instance{
		"schema_version": 0, "attributes": attributes, "dependencies": []string{TypeLoadBalancer + ".this"},
	})
}

// usedPools lists IDs, with repeats and with "" for a listener or a policy that has no pool.
func (s inService) usedPools() (ids []string) {
	for key, listener := range s.listeners {
		ids = append(ids, listener.DefaultPool)
		for _, p := range s.policies[key] {
			ids = append(ids, p.Pool)
		}
	}
	return ids
}

// describe returns recorded with each change towards wanted that the cloud has already. ids are the pools', by key.
func (s inService) describe(recorded, wanted *model.LoadBalancer, ids map[string]string) *model.LoadBalancer {
	lb := *model.Beside(wanted, recorded)
	lb.Routes = slices.DeleteFunc(slices.Clone(recorded.Routes), func(old model.Route) bool {
		_, stays := wanted.Route(old.Match)
		return !stays && hasOnlyPool(old) && s.poolsOf(old) == nil
	})
	changed := len(lb.Routes) < len(recorded.Routes)
	allAre := func(found []string, key string) bool {
		return ids[key] != "" && slices.Equal(slices.Compact(found), []string{ids[key]})
	}
	for _, route := range wanted.Routes {
		if !recorded.Serves(route) && hasOnlyPool(route) && allAre(s.poolsOf(route), route.Backend.Pool) {
			lb.Routes = slices.DeleteFunc(lb.Routes, func(old model.Route) bool { return old.Match == route.Match })
			lb.Routes, changed = append(lb.Routes, route), true
		}
	}
	var defaults []string
	for _, l := range recorded.HTTPListeners() {
		defaults = append(defaults, s.listeners[l.Key()].DefaultPool)
	}
	if wanted.DefaultPool() != recorded.DefaultPool() && allAre(defaults, wanted.DefaultPool()) {
		lb.Default, changed = wanted.Default, true
	}
	lb.Ports = slices.Clone(recorded.Ports)
	for _, port := range wanted.Ports {
		i := slices.IndexFunc(lb.Ports, func(old model.Port) bool { return old.Key() == port.Key() && old != port })
		if i >= 0 && allAre([]string{s.listeners[port.Key()].DefaultPool}, port.Backend.Pool) {
			lb.Ports[i], changed = port, true
		}
	}
	if !changed {
		return recorded
	}
	lb.Arrange(recorded.Routes)
	return model.Active(&lb)
}

func hasOnlyPool(route model.Route) bool { return route.Backend.Pool != "" && route.Reply.Status == 0 }

// poolsOf returns the ID of the pool that gets the requests of a route's match, for each listener that has its policy.
func (s inService) poolsOf(route model.Route) (ids []string) {
	for key, policies := range s.policies {
		own := policy{Listener: key, match: route.Key()}
		for _, p := range policies {
			if p.On && (p.Name == own.name() || p.Name == own.moduleKey(route.Backend.Pool)) {
				ids = append(ids, p.Pool)
			}
		}
	}
	return ids
}
