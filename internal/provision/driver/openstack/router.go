package openstack

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
)

const actionPool, actionRedirect = "REDIRECT_TO_POOL", "REDIRECT_PREFIX"

// router keeps the policies of one listener.
type router struct {
	*cloud
	key      string
	listener object
	// present are the policies in the cloud, in order.
	present []object
}

// isOwn reports whether the driver keeps a policy, and no module does.
func (c *cloud) isOwn(p object) bool {
	return p.Description == c.Record.OwnerTag() && !c.known[p.ID] &&
		(c.built.LoadBalancer != "" || strings.Contains(p.Name, "_route_"))
}

func isProbe(p object) bool { return strings.Contains(p.Name, "_route_standby_") }

func (r *router) table() table {
	current := table{pool: r.listener.DefaultPool}
	for _, p := range r.present {
		// No policy has to be moved ahead of one that matches nothing.
		current.policies = append(current.policies, slot{id: p.ID, on: p.On && !isProbe(p), pool: p.Pool})
	}
	return current
}

// ownPolicies makes sure that each policy exists with its rules. It sends no request elsewhere.
func (r *router) ownPolicies(ctx context.Context, policies []policy) ([]slot, error) {
	var slots []slot
	for _, p := range policies {
		found := r.find(p)
		replaces := func(other policy) bool { return !other.off && other.match == p.match }
		replaced := slices.ContainsFunc(policies, replaces)
		switch {
		case p.off && (found == nil || replaced):
			continue
		case p.off:
			slots = append(slots, slot{id: found.ID})
			continue
		}
		// A policy is live from its first rule, and matches too much until it has its last.
		quiet := !r.listener.On || r.Record.Serving == nil
		id, err := r.ensure(ctx, p, quiet)
		if err != nil {
			return nil, ifNoRoom(p.route, err)
		}
		slots = append(slots, slot{id: id, on: true, pool: r.Record.Outputs.Pools[p.Pool]})
	}
	for _, p := range r.probes() {
		if _, err := r.ensure(ctx, p, true); err != nil {
			return nil, ifNoRoom(p.Pool, err)
		}
	}
	return slots, nil
}

// ifNoRoom lays a quota or a refusal at the door of the route or pool that met it.
func ifNoRoom(key string, err error) error {
	if kind := problem.Classify(err).Kind; kind == problem.Full || kind == problem.Refused {
		return &driver.NoRoomError{Key: key, Err: err}
	}
	return err
}

// probingListener returns the key of the listener that has the standby pools checked. It is empty if none is open.
func probingListener(job *driver.Job) string {
	for _, l := range job.LoadBalancer.HTTPListeners() {
		if !job.Closed[l.Key()] {
			return l.Key()
		}
	}
	return ""
}

// probes returns the policies that have the standby pools checked. One listener has them all.
func (r *router) probes() []policy {
	lb := r.LoadBalancer
	if probingListener(r.Job) != r.key {
		return nil
	}
	var probes []policy
	monitors, active := monitorsOf(r.Class.Terraform, lb), model.Active(lb)
	for _, pool := range lb.Pools {
		_, monitored := monitors[pool.Key]
		_, used := active.Pool(pool.Key)
		if pool.Standby && !used && monitored && pool.ServesHTTP() {
			probes = append(probes, probeOf(r.key, pool.Key))
		}
	}
	return probes
}

// find also knows the names that the first release gave, so that its policies are taken over as they are.
func (r *router) find(p policy) *object {
	names := []string{p.name(), p.moduleKey(p.Pool)}
	var found *object
	for i, o := range r.present {
		if r.isOwn(o) && slices.Contains(append(names, r.formerName(p, o)), o.Name) && (found == nil || o.On) {
			found = &r.present[i]
		}
	}
	return found
}

// formerName is what that release would have called p, had it sent requests where o does.
func (r *router) formerName(p policy, o object) string {
	for key, id := range r.Record.Outputs.Pools {
		if id == o.Pool {
			return p.moduleKey(key)
		}
	}
	return p.name()
}

// ensure returns the ID of a policy that has exactly p's rules. A new one comes last.
func (r *router) ensure(ctx context.Context, p policy, startOn bool) (string, error) {
	if found := r.find(p); found != nil {
		// Its name covers its match, and it is switched on only once it has its rules.
		if !r.Verify && found.Name == p.name() && found.On && len(found.Rules) == len(p.Rules) {
			return found.ID, nil
		}
		path := []string{"lbaas", "l7policies", found.ID, "rules"}
		present, err := octavia.List[presentRule](ctx, r.Octavia, "rules", nil, path...)
		if err != nil {
			return "", err
		}
		// A rename goes with the next change of its pool.
		found.Name = p.name()
		return found.ID, r.setRules(ctx, found.ID, present, p.Rules)
	}
	pool := r.Record.Outputs.Pools[p.Pool]
	fields := map[string]any{
		"listener_id": r.listener.ID, "name": p.name(), "description": r.Record.OwnerTag(), "admin_state_up": startOn,
	}
	if p.Redirect == "" {
		fields["action"], fields["redirect_pool_id"] = actionPool, pool
	} else {
		fields["action"], fields["redirect_prefix"] = actionRedirect, p.Redirect
		fields["redirect_http_code"] = cmp.Or(p.Status, http.StatusPermanentRedirect)
	}
	id, err := r.create(ctx, r.built.LoadBalancer, "l7policy", fields, "l7policies")
	if err != nil {
		return "", err
	}
	created := object{ID: id, Name: p.name(), Description: r.Record.OwnerTag(), On: startOn, Pool: pool}
	r.present = append(r.present, created)
	return id, r.setRules(ctx, id, nil, p.Rules)
}

// presentRule is a rule as Octavia lists it.
type presentRule struct {
	ID, Type, Key, Value string
	Compare              string `json:"compare_type"`
	Invert               bool
	On                   bool   `json:"admin_state_up"`
	Status               string `json:"provisioning_status"`
}

func (p presentRule) rule() rule {
	return rule{Type: p.Type, Key: p.Key, Compare: p.Compare, Value: p.Value, Invert: p.Invert}
}

// setRules edits a rule in place, since a policy that lacked it for a moment would match too much.
func (r *router) setRules(ctx context.Context, policy string, present []presentRule, wanted map[string]rule) error {
	lb := r.built.LoadBalancer
	for _, part := range slices.Sorted(maps.Keys(wanted)) {
		want := wanted[part]
		fields := map[string]any{
			"type": want.Type, "compare_type": want.Compare, "value": want.Value, "invert": want.Invert,
			"admin_state_up": true,
		}
		if want.Key != "" {
			fields["key"] = want.Key
		}
		i := ruleFor(want, present, wanted)
		if i < 0 {
			if _, err := r.create(ctx, lb, "rule", fields, "l7policies", policy, "rules"); err != nil {
				return err
			}
			continue
		}
		have := present[i]
		present = slices.Delete(present, i, i+1)
		if have.rule() == want && have.On && have.Status != octavia.Failed {
			continue
		}
		if err := r.updateAt(ctx, lb, "rule", fields, "l7policies", policy, "rules", have.ID); err != nil {
			return err
		}
	}
	for _, extra := range present {
		if err := r.remove(ctx, lb, "l7policies", policy, "rules", extra.ID); err != nil {
			return err
		}
	}
	return nil
}

// ruleFor finds the present rule that is want, or else one of its type that is none of the wanted ones. It returns
// -1 if there is neither.
func ruleFor(want rule, present []presentRule, wanted map[string]rule) int {
	if i := slices.IndexFunc(present, func(have presentRule) bool { return have.rule() == want }); i >= 0 {
		return i
	}
	all := slices.Collect(maps.Values(wanted))
	return slices.IndexFunc(present, func(have presentRule) bool {
		return have.Type == want.Type && !slices.Contains(all, have.rule())
	})
}

// take makes one write of a cutover.
func (r *router) take(ctx context.Context, s step) error {
	lb := r.built.LoadBalancer
	if s.policy == "" {
		var pool any
		if s.pool != "" {
			pool = s.pool
		}
		return r.update(ctx, lb, "listener", r.listener.ID, map[string]any{"default_pool_id": pool})
	}
	i := slices.IndexFunc(r.present, func(o object) bool { return o.ID == s.policy })
	found := r.present[i]
	if !s.on && r.isOwn(found) {
		r.present = slices.Delete(r.present, i, i+1)
		return r.remove(ctx, lb, "l7policies", s.policy)
	}
	fields := map[string]any{"admin_state_up": s.on}
	if s.position > 0 {
		fields["position"] = s.position
	}
	if s.pool != "" {
		fields["action"], fields["redirect_pool_id"], fields["name"] = actionPool, s.pool, found.Name
	}
	return r.update(ctx, lb, "l7policy", s.policy, fields)
}

// removeUnwanted deletes probes that have done their job, and what a killed switch left. The cutover has put all
// that is wanted ahead of these.
func (r *router) removeUnwanted(ctx context.Context, wanted table) error {
	probes := r.probes()
	for _, p := range slices.Backward(r.present) {
		needed := slices.ContainsFunc(wanted.policies, func(s slot) bool { return s.id == p.ID && s.on }) ||
			slices.ContainsFunc(probes, func(probe policy) bool { return probe.name() == p.Name })
		if needed || !r.isOwn(p) {
			continue
		}
		if err := r.remove(ctx, r.built.LoadBalancer, "l7policies", p.ID); err != nil {
			return err
		}
	}
	return nil
}
