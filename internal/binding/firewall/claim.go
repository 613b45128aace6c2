package firewall

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/policy"
	"hawser.dev/hawser/internal/problem"
)

// Claim is the rules of one binding in one pool.
type Claim struct {
	region    *region
	namespace string
	wake      func()

	// uses has the rules of each target that is wanted or still in the pool.
	uses map[cloud.Target][]cloud.Rule
	// recorded is what the ledger should hold. While inherited is true that is what it held at the start, and all of
	// it is kept, since the ledger does not say for which targets.
	recorded  []cloud.RuleUse
	inherited bool
	// needs has every rule that the ledger should hold, and stored those that it does.
	needs     map[cloud.Rule]Need
	stored    map[cloud.Rule]bool
	endpoints map[cloud.NetworkEndpoint]bool

	// admitted targets may be registered, and supplied ones have all their rules.
	admitted, supplied map[cloud.Target]bool
	// letGo is Input.LetGo, as of the last Update.
	letGo  bool
	status Status
	// seen is what the last Update knew of the cloud.
	seen         map[cloud.Rule]ruleState
	seenWhere    map[cloud.NetworkEndpoint]locationState
	seenListings map[string]listingState
	// crowdedBy is how many rules the namespace's other claims had, if that left no room for one of this one's.
	crowdedBy int
}

// Target is a wanted target.
type Target struct {
	Endpoint cloud.NetworkEndpoint
	// Port is where it is registered, and Ports are its pod's.
	Port  int32
	Ports []corev1.ContainerPort
	// Outside means that it is not in the cloud, and so has no security group.
	Outside bool
	// PodUnread means that its pod is not in the cache yet.
	PodUnread bool
	// Refused, if set, is why it may have no rule.
	Refused *problem.Error
}

// Input is what the engine knows of a binding.
type Input struct {
	Networking *v1beta1.Networking
	Openings   policy.Openings
	Pool       cloud.Info
	// Wanted is empty unless the binding may register targets. Loading means that they are not known yet.
	Wanted  map[cloud.Target]Target
	Loading bool
	// InPool reports whether a target that is not wanted may still get traffic because of the binding.
	InPool func(cloud.Target) bool
	// Ports are those of the targets in the ledger.
	Ports []int32
	// Others yields the targets for which the ledger's rules may be. It is nil until the pool shows them all.
	Others func(yield func(cloud.Target) bool)
	// LetGo means that it has left targets in the pool. Left has the members that may rely on its rules, and is
	// nil until the pool shows them all.
	LetGo bool
	Left  map[cloud.Target]cloud.NetworkEndpoint
	// MayWrite is false while the binding must be left alone.
	MayWrite bool
	// Policed means that what the policy forbids goes even so. A tenant's suspension does not hold the policy up.
	Policed bool
}

// Status says how far a binding's rules are.
type Status struct {
	// Loading means that this leader has not looked at all of them yet.
	Loading bool
	Counts  v1beta1.RuleCounts
	// Err is why a wanted target lacks a rule, and Problems name such targets.
	Err      *problem.Error
	Problems []v1beta1.Problem
	// Leftover is why rules that no wanted target needs are still there.
	Leftover *problem.Error
	// Draining means that some rule waits for the pool to show that a target has left.
	Draining bool
	// Narrowed means that its rules depend on the port of the pool's health check.
	Narrowed bool
}

// Claim starts a binding's claim in a pool, with the rules that its ledger has. wake is called when Update
// has to be called again. It returns nil for a pool whose cloud has no security groups to keep.
func (k *Keeper) Claim(pool cloud.PoolID, namespace string, recorded []cloud.RuleUse, wake func()) *Claim {
	name := k.Cloud.Region(pool)
	if name == "" {
		return nil
	}
	c := &Claim{
		region: k.region(name), namespace: namespace, wake: wake, recorded: recorded, inherited: len(recorded) > 0,
		status: Status{Loading: true},
		uses:   map[cloud.Target][]cloud.Rule{}, needs: map[cloud.Rule]Need{},
	}
	for _, use := range recorded {
		c.needs[use.Rule] = Kept
	}
	c.region.claims = append(c.region.claims, c)
	c.region.dirty = true
	return c
}

// Close ends the claim. Its rules are left as they are.
func (c *Claim) Close() {
	r := c.region
	r.claims = slices.DeleteFunc(r.claims, func(other *Claim) bool { return other == c })
	r.dirty = true
}

// Rules returns, in order, what the ledger should hold.
func (c *Claim) Rules() []cloud.RuleUse { return c.recorded }

// Stored tells the claim what the stored ledger holds. No rule is written for it before that.
func (c *Claim) Stored(rules []cloud.RuleUse) {
	stored := make(map[cloud.Rule]bool, len(rules))
	for _, use := range rules {
		stored[use.Rule] = true
	}
	c.region.dirty = c.region.dirty || !maps.Equal(stored, c.stored)
	c.stored = stored
}

// Admits reports whether a wanted target may be registered.
func (c *Claim) Admits(t cloud.Target) bool { return c.admitted[t] }

// Supplies reports whether a wanted target has all its rules, and so relies on no other claim's.
func (c *Claim) Supplies(t cloud.Target) bool { return c.supplied[t] }

// Status is as of the last Update.
func (c *Claim) Status() Status { return c.status }

// ruleState and locationState are as much of the Keeper's knowledge as a claim depends on.
type ruleState struct {
	read, open, done, onRecord bool
	err                        errorText
}

type locationState struct {
	where *cloud.Location
	err   errorText
}

// errorText is an error that can be compared. The zero value is none.
type errorText struct {
	kind            problem.Kind
	reason, message string
}

func textOf(err *problem.Error) errorText {
	if err == nil {
		return errorText{}
	}
	return errorText{err.Kind, err.Reason, err.Message}
}

func (e errorText) error() *problem.Error {
	if e == (errorText{}) {
		return nil
	}
	return &problem.Error{Kind: e.kind, Reason: e.reason, Message: e.message}
}

func (r *region) stateOf(key cloud.Rule) ruleState {
	known := r.rules[key]
	if known == nil {
		return ruleState{}
	}
	state := ruleState{
		read: !known.ReadBegan.IsZero(), open: known.decision.Open, done: known.decision.Done, onRecord: known.onRecord,
	}
	if !state.open {
		state.err = textOf(cmp.Or(known.writing.lasting(), r.reading.lasting()))
	}
	return state
}

func (r *region) locationOf(endpoint cloud.NetworkEndpoint) locationState {
	switch known := r.locations[endpoint]; {
	case known == nil:
		return locationState{}
	case known.where != nil:
		return locationState{where: known.where}
	default:
		return locationState{err: textOf(cmp.Or(r.locating.lasting(), known.lookup.lasting()))}
	}
}

func (c *Claim) wakeIfAffected() {
	affected := false
	for key, seen := range c.seen {
		affected = affected || seen != c.region.stateOf(key)
	}
	for endpoint, seen := range c.seenWhere {
		affected = affected || seen != c.region.locationOf(endpoint)
	}
	for group, seen := range c.seenListings {
		affected = affected || seen != c.region.listingOf(group)
	}
	if affected || c.crowdedBy > 0 && len(c.neighbourRules()) < c.crowdedBy {
		c.wake()
	}
}
