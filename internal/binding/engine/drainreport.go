package engine

import (
	"cmp"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// The reasons for which a Drain takes less than it was asked to, besides those of a binding's troubles.
const (
	ReasonNothingElseServes = "NothingElseServes"
	ReasonLastInZone        = "LastInZone"
	ReasonNothingMatches    = "NothingMatches"
)

const (
	messageNothingElseServes = "no target outside the Drain serves in this pool, other than any that Hawser is about " +
		"to remove, so its targets stay for now; they leave by themselves once another cluster's or zone's targets " +
		"are healthy, or at once with force"
	messageLastInZone = "cross-zone load balancing is off, so an emptied zone would answer 503, and its last targets " +
		"stay for now; start a zonal shift away from the zone, and they leave by themselves, or use force"
)

// whySpared is nil unless a Drain leaves one of its targets in the pool, for the sake of the traffic.
func whySpared(t cloud.Target, share plan.DrainShare, draining plan.Draining) *problem.Error {
	switch {
	case draining.Taken[t] != "":
	case share.NothingElseServes:
		return problem.Errorf(problem.Wait, ReasonNothingElseServes, messageNothingElseServes)
	case share.LastInZone[t]:
		return problem.Errorf(problem.Wait, ReasonLastInZone, messageLastInZone)
	}
	return nil
}

// DrainReport is how far one Drain has got. The engine sends one whenever that changes.
type DrainReport struct {
	Name       string
	UID        types.UID
	Generation int64
	Pools      int32
	Targets    drain.Counts
	// Problems are in the order of their pools. After those come the names in the spec that match nothing.
	Problems []drain.Problem
	// Unread counts the pools that may have matching targets, and of which too little is known yet.
	// Unreachable counts those of them that will stay so until a person acts.
	Unread, Unreachable int
}

// poolProgress is one pool's share of a DrainReport.
type poolProgress struct {
	counts              drain.Counts
	problem             drain.Problem
	unread, unreachable bool
	// matched are the names in the Drain's spec that have a target here, as a problem would name them.
	matched []string
}

// noteDrainProgress follows each pass. step has no shares if the pool stands still.
func (p *pool) noteDrainProgress(step *plan.Result) {
	var progress []poolProgress
	for i, rule := range p.engine.drains.rules {
		var share plan.DrainShare
		if i < len(step.Draining.Shares) {
			share = step.Draining.Shares[i]
		}
		progress = append(progress, p.progressOf(rule, share, step))
	}
	if !reflect.DeepEqual(progress, p.drainProgress) {
		p.drainProgress, p.engine.drainNews = progress, true
	}
}

func (p *pool) progressOf(rule plan.Drain, share plan.DrainShare, step *plan.Result) poolProgress {
	progress := poolProgress{matched: matched(rule, share, step.Draining)}
	counts := &progress.counts
	counts.Matching, counts.Kept = int32(len(share.Kept)+len(share.Leaving)), int32(len(share.Kept))
	for _, t := range share.Kept {
		_, takenByAnother := step.Draining.Taken[t]
		if !takenByAnother && !p.view.members[t].State.Serving() {
			counts.Joining++
		}
	}
	for _, t := range share.Leaving {
		switch d, spared := step.Decision(t), whySpared(t, share, step.Draining); {
		case d.Registered || p.changes.inFlight(t) || spared != nil:
			counts.Remaining++
			if why := cmp.Or(spared, p.whyUndrained(d)); why != nil {
				counts.Held++
				progress.problem = cmp.Or(progress.problem, p.problemOf(why))
			}
		case p.view.members[t].State == cloud.Draining:
			counts.Draining++
		}
	}
	p.noteUnread(rule, step, &progress)
	return progress
}

func (p *pool) problemOf(err *problem.Error) drain.Problem {
	return drain.Problem{Subject: p.id.ID, Reason: err.Reason, Message: err.Message}
}

// whyUndrained returns what keeps a target that a Drain should take, or nil if it is on its way out.
func (p *pool) whyUndrained(d plan.Decision) *problem.Error {
	switch {
	case d.Action == plan.Ignore && p.ledger.theirs[d.Target]:
		return problem.Errorf(problem.Invalid, ReasonTargetsHeld, "%s: %s", d.Target, foreignLedgerMessage)
	case d.Action == plan.Keep && !d.Brief() && d.Fact != resolve.NotReadYet:
		return problem.Errorf(problem.Wait, ReasonTargetsHeld, "%s is kept. %s", d.Target, d)
	}
	for _, use := range d.Uses {
		err := cmp.Or(p.changes.refusal(d.Target), p.attachment(use.Binding).cloudTrouble())
		if err != nil && err.Kind.NeedsPerson() {
			return err
		}
	}
	return nil
}

// cloudTrouble is what keeps the attachment from reading the pool or removing a target.
func (a *attachment) cloudTrouble() *problem.Error {
	if a.connection == nil {
		return a.barred
	}
	return cmp.Or(a.connection.reading.lasting(), a.connection.deregister.lasting())
}

// noteUnread keeps a Drain from being called done while a binding may have targets that nothing is known of.
func (p *pool) noteUnread(rule plan.Drain, step *plan.Result, progress *poolProgress) {
	stepped := step.Standings != nil
	for _, a := range p.attachments {
		if a.role == plan.Leaving || !a.mayBeCoveredBy(rule) {
			continue
		}
		awaitsEvidence := slices.ContainsFunc(step.Decisions, func(d plan.Decision) bool {
			return d.Action == plan.Keep && d.Fact == resolve.NotReadYet && d.UsedBy(a.binding.key)
		})
		known := stepped && !a.result.Loading && (p.view.members != nil || p.gone()) && !awaitsEvidence
		why := cmp.Or(p.stall.err, p.ledger.loading.lasting(), a.cloudTrouble())
		lasts := why != nil && (why.Kind.NeedsPerson() || why == a.barred)
		// A binding that has never worked has no target to take out.
		if known || lasts && stepped && a.standing.Owned == 0 {
			continue
		}
		progress.unread = true
		if lasts {
			progress.unreachable, progress.problem = true, p.problemOf(why)
		}
	}
}

func (a *attachment) mayBeCoveredBy(rule plan.Drain) bool {
	b := a.binding
	if b.obj == nil {
		return rule.Covers(b.key.Namespace)
	}
	return rule.CoversService(b.key.Namespace, b.obj.Spec.Service.Name)
}

func matched(rule plan.Drain, share plan.DrainShare, draining plan.Draining) []string {
	var names []string
	for _, t := range slices.Concat(share.Kept, share.Leaving) {
		for _, place := range draining.Targets[t].Places {
			names = append(names, "namespace/"+place.Namespace)
			if len(rule.Services) > 0 {
				names = append(names, "service/"+place.Namespace+"/"+place.Service)
			}
			if len(rule.Pods) > 0 {
				names = append(names, "pod/"+place.Namespace+"/"+place.Pod)
			}
			if len(rule.Nodes) > 0 {
				names = append(names, "node/"+place.Node)
			}
			if at := slices.IndexFunc(rule.Zones, place.InZone); at >= 0 {
				names = append(names, "zone/"+rule.Zones[at])
			}
		}
	}
	slices.Sort(names)
	return slices.Clone(slices.Compact(names))
}

// reportDrains adds up the pools' progress.
func (e *Engine) reportDrains() {
	if !e.drainNews || !e.scan.done {
		return
	}
	e.drainNews = false
	reports := make([]DrainReport, len(e.drains.objects))
	for i, d := range e.drains.objects {
		reports[i] = e.drainReport(i, d)
		sent := func(old DrainReport) bool { return reflect.DeepEqual(old, reports[i]) }
		if !slices.ContainsFunc(e.drainReports, sent) {
			e.out.Drains = append(e.out.Drains, reports[i])
		}
	}
	e.drainReports = reports
}

func (e *Engine) drainReport(i int, d *drain.Drain) DrainReport {
	r := DrainReport{Name: d.Name, UID: d.UID, Generation: d.Generation}
	matched := map[string]bool{}
	for _, p := range e.pools {
		progress := poolProgress{unread: true}
		if i < len(p.drainProgress) {
			progress = p.drainProgress[i]
		}
		r.add(progress)
		for _, name := range progress.matched {
			matched[name] = true
		}
	}
	slices.SortFunc(r.Problems, func(a, b drain.Problem) int { return cmp.Compare(a.Subject, b.Subject) })
	noteUnmatched := func(kind string, names []string, message string) {
		for _, name := range names {
			if subject := kind + "/" + name; !matched[subject] && r.Unread == 0 {
				r.Problems = append(r.Problems,
					drain.Problem{Subject: subject, Reason: ReasonNothingMatches, Message: message})
			}
		}
	}
	// The narrowest come first, since they are the likeliest to blame.
	noteUnmatched("service", d.Spec.Services,
		"the Drain matches no target of this Service; a target that another Service's binding wants too stays")
	noteUnmatched("node", d.Spec.Nodes, "the Drain matches no target on this node; compare it with kubectl get nodes")
	noteUnmatched("pod", d.Spec.Pods,
		"the Drain matches no target of this pod; it may be gone or out already, or be reached through node ports")
	noteUnmatched("zone", d.Spec.Zones,
		"the Drain matches no target in this zone; compare it with kubectl get nodes -L topology.kubernetes.io/zone")
	noteUnmatched("namespace", d.Spec.Namespaces,
		"the Drain matches no target in this namespace; compare it with hawser status -A")
	return r
}

func (r *DrainReport) add(progress poolProgress) {
	counts := progress.counts
	r.Targets.Matching += counts.Matching
	r.Targets.Kept += counts.Kept
	r.Targets.Joining += counts.Joining
	r.Targets.Remaining += counts.Remaining
	r.Targets.Held += counts.Held
	r.Targets.Draining += counts.Draining
	if counts.Matching > 0 {
		r.Pools++
	}
	if progress.unread {
		r.Unread++
	}
	if progress.unreachable {
		r.Unreachable++
	}
	if progress.problem.Reason != "" {
		r.Problems = append(r.Problems, progress.problem)
	}
}
