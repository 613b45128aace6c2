package inspect

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/plural"
)

// Release removes what a destroyed cluster, or a binding that was taken back, left in a pool.
// A target has to pass every filter that is set.
type Release struct {
	// Installation has only Clouds if there is no cluster to ask.
	Installation *Installation
	Ref          cloud.Ref

	Ranges    []netip.Prefix
	Ledger    *ledger.Contents
	Unhealthy bool
	// LeftBehind chooses this cluster's targets that outlast their binding.
	LeftBehind bool
	// Live lets it remove targets that get traffic, or soon will.
	// A destroyed cluster has none: their addresses are someone else's by now.
	Live bool
}

// Candidate is a target that passes the filters.
type Candidate struct {
	Target string      `json:"target"`
	Health cloud.State `json:"health"`
	// Kept is why it is not removed, or empty.
	Kept string `json:"kept,omitempty"`

	member cloud.Member
	ours   bool
}

// Selection is what a Release would do.
type Selection struct {
	Pool       string      `json:"pool"`
	Candidates []Candidate `json:"candidates"`
	// Serving counts the targets that get traffic and stay.
	Serving int `json:"serving"`
}

// Removable returns the candidates that are not kept.
func (s Selection) Removable() []Candidate {
	return slices.DeleteFunc(slices.Clone(s.Candidates), func(c Candidate) bool { return c.Kept != "" })
}

// Exhausts reports whether every candidate that is not this cluster's would go.
func (s Selection) Exhausts() bool {
	return !slices.ContainsFunc(s.Candidates, func(c Candidate) bool { return c.Kept != "" && !c.ours })
}

// Select reads the pool and the cluster. Whatever it cannot read is an error.
func (r Release) Select(ctx context.Context) (Selection, error) {
	out := Selection{Pool: r.Ref.ID, Candidates: []Candidate{}}
	if len(r.Ranges) == 0 && r.Ledger == nil && !r.Unhealthy && !r.LeftBehind {
		return out, errors.New("choose the targets with --cidr, --ledger, --left-behind or --unhealthy")
	}
	// The pool is read first, since a target is in its ledger before it is in the pool.
	read := r.Installation.readPool(ctx, r.Ref)
	if read.err != nil {
		return out, fmt.Errorf("reading %s: %w", r.Ref.ID, read.err)
	}
	ours, err := r.protected(ctx, read.info)
	if err != nil {
		return out, fmt.Errorf("cannot tell which targets are this cluster's, so nothing is removed: %w", err)
	}
	for _, t := range cloud.SortedTargets(read.members) {
		member := read.members[t]
		claim, claimed := ours[t]
		c := Candidate{Target: t.String(), Health: member.State, Kept: claim.why, member: member, ours: claimed}
		if claim.leftBehind && r.Live {
			c.Kept = ""
		}
		if !c.ours && !r.Live && (member.State.Serving() || member.State == cloud.Initial) {
			c.Kept = "something may be serving there; --include-live removes it too"
		}
		chosen := read.holds(t) && r.chooses(member, claim)
		if chosen {
			out.Candidates = append(out.Candidates, c)
		}
		if member.State.Serving() && (!chosen || c.Kept != "") {
			out.Serving++
		}
	}
	return out, nil
}

func (r Release) chooses(member cloud.Member, claim claim) bool {
	address, _ := netip.ParseAddr(member.ID)
	inRange := func(p netip.Prefix) bool { return p.Contains(address) }
	return (len(r.Ranges) == 0 || slices.ContainsFunc(r.Ranges, inRange)) &&
		(!r.LeftBehind || claim.leftBehind) &&
		(!r.Unhealthy || member.State == cloud.Unhealthy || member.Stopped) &&
		(r.Ledger == nil || r.Ledger.Entry(member.Target).Phase.Ours())
}

// claim is why a target is this cluster's.
type claim struct {
	why string
	// leftBehind means that no binding wants it, and that the engine would not put it back.
	leftBehind bool
}

// protected returns the targets that this cluster has or wants.
func (r Release) protected(ctx context.Context, info cloud.Info) (map[cloud.Target]claim, error) {
	ours := map[cloud.Target]claim{}
	if r.Installation.Client == nil {
		return ours, nil
	}
	inv, err := r.Installation.load(ctx, r.Installation.Watched)
	if err != nil {
		return nil, err
	}
	if inv.ledgersErr != nil {
		return nil, inv.ledgersErr
	}
	if r.Ledger != nil && r.Ledger.Cluster == inv.store.Cluster {
		return nil, fmt.Errorf("ledger %s is this cluster's own; delete its bindings instead", r.Ledger.Name)
	}
	// In every namespace if that is allowed, so that a wrong guess at Hawser's protects no less.
	everywhere := inv.store
	everywhere.Namespace = ""
	ledgers, err := everywhere.All(ctx)
	if apierrors.IsForbidden(err) || meta.IsNoMatchError(err) {
		ledgers = inv.ledgers
	} else if err != nil {
		return nil, err
	}
	onThisPool := func(b *v1beta1.TargetBinding) bool { return inv.namesInSpec(b, r.Ref.PoolID) }
	for _, b := range inv.sorted(onThisPool) {
		_, result, err := inv.resolve(ctx, r.Ref, resolve.Query{Binding: b, Info: info, Traits: inv.Clouds.TraitsOf(b)})
		if err != nil {
			return nil, err
		}
		for t := range result.Wanted {
			ours[t] = claim{why: "TargetBinding " + nameOf(b) + " wants it"}
		}
	}
	decided, err := inv.decideOnRemnants(ctx, r.Ref.PoolID)
	if err != nil {
		return nil, err
	}
	for _, contents := range ledgers {
		if contents.Pool != r.Ref.PoolID || !inv.store.Ours(contents) {
			continue
		}
		if contents.Err != nil {
			return nil, contents.Err
		}
		for _, entry := range contents.Targets {
			_, claimed := ours[entry.Target]
			switch {
			case !claimed && decided[entry.Target].leftBehind():
				ours[entry.Target] = claim{"its binding left it behind; --include-live removes it", true}
			case entry.Phase.Ours() || entry.Pending(): // A registration may be on its way to one that was removed.
				ours[entry.Target] = claim{why: "it is in this cluster's ledger"}
			}
		}
	}
	return ours, nil
}

// decideOnRemnants runs the engine on a pool, if a binding that no longer names it has targets there.
func (inv *inventory) decideOnRemnants(ctx context.Context, pool cloud.PoolID) (map[cloud.Target]outcome, error) {
	remnants := slices.DeleteFunc(inv.remnants(inv.namesInSpec), func(r remnant) bool { return r.pool != pool })
	if len(remnants) == 0 {
		return nil, nil
	}
	run, err := inv.decide(ctx, keysOf(nil, remnants))
	if err != nil || run.pools[pool] == nil {
		return nil, err
	}
	return run.pools[pool].outcomes, nil
}

// releaseBatch is small, since one refused target fails its whole call.
const releaseBatch = 50

// Remove deregisters those of the shown targets that a second look still selects: the
// question may have stood for minutes. It returns that second look, and what it removed.
func (r Release) Remove(ctx context.Context, shown Selection) (now Selection, removed []string, err error) {
	now, err = r.Select(ctx)
	if err != nil {
		return now, nil, err
	}
	agreed := map[string]bool{}
	for _, c := range shown.Removable() {
		agreed[c.Target] = true
	}
	for i, c := range now.Candidates {
		if c.Kept == "" && !agreed[c.Target] {
			now.Candidates[i].Kept = "it was not shown"
		}
	}
	for batch := range slices.Chunk(now.Removable(), releaseBatch) {
		var changes []cloud.Change
		for _, c := range batch {
			changes = append(changes, cloud.Change{
				Action: cloud.Deregister, Target: c.member.Target, Zone: c.member.Zone, Handle: c.member.Handle,
				Foreign: true,
			})
		}
		if err := r.Installation.apply(ctx, r.Ref, cloud.Info{}, changes); err != nil {
			return now, removed, fmt.Errorf("after %s: %w", plural.Count(len(removed), "target"), err)
		}
		for _, c := range batch {
			removed = append(removed, c.Target)
		}
	}
	return now, removed, nil
}
