package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// retryRefusedAfter is when a cloud is asked again about a certificate, since it may have been upgraded.
const retryRefusedAfter = time.Hour

// pass is one look at one load balancer. It settles who owns it and whether it should exist. The converger then
// decides which runs it needs, and the applier carries them out.
type pass struct {
	*reconciler
	key      reconcile.Request
	history  *history
	cluster  *render.Live
	snapshot Snapshot
	// record is nil for a load balancer that does not exist.
	record *state.Record
	writer ownerWriter
	report reporter
	next   wakeup
	// trouble is why the owners do not have all that they ask for.
	trouble state.Trouble
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(parent context.Context, key reconcile.Request) (reconcile.Result, error) {
	ctx, end, ok := r.limiter.beginPass(parent)
	if !ok {
		return reconcile.Result{}, nil
	}
	defer end()
	if r.Fence != nil {
		ctx = cloud.WithFence(ctx, r.Fence)
	}
	// Nodes are read only when they have changed, so that dependency has to outlast a pass.
	read := map[render.Dependency]bool{{Resource: render.Nodes}: true}
	cluster := &render.Live{Ctx: ctx, Cached: r.client, Direct: r.reader, BeforeRead: func(d render.Dependency) {
		read[d] = true
		r.tracker.add(key, d)
	}}
	cluster.LeavingTaints = r.Renderer.Config.Nodes.LeavingTaints
	p := r.newPass(key, cluster)

	err := p.run(ctx)
	if forOwners, ok := errors.AsType[*problem.Error](err); ok {
		if forOwners.Message != errStopping.Error() {
			p.report.warnAll(ctx, forOwners.Reason, forOwners.Message)
			p.trouble = troubleOf(err)
		}
		p.next.after = cmp.Or(p.next.after, time.Minute)
		err = nil
	}
	if err == nil && !r.limiter.stopped() {
		err = p.saveTrouble(ctx)
	}
	switch {
	case parent.Err() != nil || r.limiter.stopped():
		return reconcile.Result{}, nil
	case err != nil:
		return reconcile.Result{}, err
	case len(p.snapshot.Owners) == 0 && p.next.after == 0:
		r.histories.Delete(key)
		read = nil
	}
	if p.trouble.Reason == driver.ReasonHeld {
		metrics.HeldPlans.WithLabelValues(key.Name).Set(1)
	} else {
		metrics.HeldPlans.DeleteLabelValues(key.Name)
	}
	p.history.endPass()
	r.tracker.keep(key, read)
	return reconcile.Result{RequeueAfter: p.next.after}, nil
}

func (r *reconciler) newPass(key reconcile.Request, cluster *render.Live) *pass {
	stored, _ := r.histories.LoadOrStore(key, newHistory(r.Renderer.Config.Runs.DriftInterval))
	p := &pass{reconciler: r, key: key, history: stored.(*history), cluster: cluster}
	p.writer = ownerWriter{
		frontEnd: r.frontEnd, client: r.client, uncached: r.reader, dryRun: r.DryRun,
		finalizer: finalizerPrefix(r.frontEnd.Kind()) + key.Name,
	}
	p.report = reporter{
		log: r.Log.With("namespace", key.Namespace, "loadBalancer", key.Name), writer: r.client, dryRun: r.DryRun,
		kind: r.frontEnd.Kind(), audience: p.snapshot.audience, recorded: p.history.events,
	}
	return p
}

// run returns a *problem.Error for what the owners should hear. Other errors are the API server's.
func (p *pass) run(ctx context.Context) error {
	if err := p.load(ctx); err != nil {
		return err
	}
	if len(p.snapshot.Owners) == 0 {
		if err := p.remove(ctx); err != nil {
			return err
		}
		return p.writer.writeStatus(ctx, p.snapshot, Progress{})
	}

	var err error
	for _, leaver := range p.snapshot.Leavers {
		err = cmp.Or(leaver.Undecided, err)
	}
	p.snapshot.Leavers = slices.DeleteFunc(p.snapshot.Leavers, func(o Owner) bool { return o.Undecided != nil })
	if err == nil {
		err = p.serve(ctx)
	}
	if _, forOwners := errors.AsType[*problem.Error](err); err != nil && !forOwners {
		return err
	}
	// The others keep the load balancer, so a leaver need not wait for a run that may never succeed.
	return cmp.Or(p.writer.release(ctx, p.snapshot.Leavers, p.record), err)
}

// load reads the owners and the record.
func (p *pass) load(ctx context.Context) (err error) {
	p.snapshot, err = p.frontEnd.Read(ctx, p.client, p.key.NamespacedName)
	if err != nil {
		return err
	}
	record, err := p.Store.Load(ctx, p.key.Name)
	// Anyone can write another namespace's ID into a finalizer or a label.
	if err != nil || record == nil || record.Namespace != p.key.Namespace {
		return err
	}
	// Another front end's load balancer has no owner here, and would be destroyed.
	if record.OwnerKind() != string(p.frontEnd.Kind()) {
		return nil
	}
	p.setRecord(record)
	if len(p.snapshot.Owners) == 0 {
		// The cache may lag, and nothing is destroyed on its word.
		p.snapshot, err = p.frontEnd.Read(ctx, p.reader, p.key.NamespacedName)
	}
	for _, other := range p.snapshot.Others {
		if p.wasOwner(other) {
			p.snapshot.Leavers = append(p.snapshot.Leavers, other)
		}
	}
	expired := func(_ string, r model.Refusal) bool { return time.Since(r.At) > retryRefusedAfter }
	maps.DeleteFunc(record.Refused, expired)
	return err
}

// wasOwner goes by the address in an object's status if the record is too old to list its owners.
func (p *pass) wasOwner(other Owner) bool {
	if len(p.record.Owners) > 0 {
		return slices.Contains(p.record.Owners, other.Object.GetUID())
	}
	address := p.record.Outputs.Address()
	return address != "" && p.frontEnd.Address(other.Object) == address
}

// saveTrouble stores what `hawser status` shows. It makes no record of its own, nor brings back a deleted one.
func (p *pass) saveTrouble(ctx context.Context) error {
	if p.DryRun || p.record == nil || !p.record.Stored() || p.record.Trouble == p.trouble {
		return nil
	}
	p.record.Trouble = p.trouble
	return p.Store.Save(ctx, p.record)
}

func (p *pass) setRecord(record *state.Record) {
	p.record = record
	p.report.log = p.report.log.With("name", record.Name)
}

// serve keeps the load balancer of owners that want one.
func (p *pass) serve(ctx context.Context) error {
	if err := p.admitOwners(ctx); err != nil || len(p.snapshot.Owners) == 0 {
		return err
	}
	if p.record == nil {
		if err := p.checkForLostState(); err != nil {
			return err
		}
		p.setRecord(&state.Record{Identity: p.frontEnd.Identity(p.snapshot.Owners[0], p.Store.Cluster).MadeUnique()})
	}
	if err := p.writer.addFinalizers(ctx, p.snapshot.audience()); err != nil {
		return err
	}
	p.record.Owners, p.record.Unclaimed = nil, false
	for _, owner := range p.snapshot.audience() {
		p.record.Owners = append(p.record.Owners, owner.Object.GetUID())
	}
	blueprint, problems, failure := p.snapshot.Blueprint(p.snapshot.Owners, p.record, p.cluster)
	if err := readFailure(p.cluster, &p.next); err != nil {
		return err
	}
	p.report.problems(ctx, p.snapshot.Owners, problems)

	c := p.newConverger()
	// A new owner's bindings must exist before the old owner's go, however long the run takes.
	if err := c.binder.bind(ctx); err != nil {
		return err
	}
	p.history.drift.beginPass()
	if failure == nil {
		c.reweigh(ctx, blueprint)
		// A run can take minutes. The write after it is the one whose failure is retried.
		_ = p.writeStatus(ctx, c.binder, p.record.Trouble, false)
		failure = c.converge(ctx, blueprint)
	}
	if failure == nil && blueprint.Interim {
		p.next.within(time.Second)
	}
	if failure != nil {
		c.maintainLastApplied(ctx, blueprint, failure)
	}
	p.history.drift.endPass(&p.next)
	p.trouble = c.waiting

	publishErr := p.writer.publish(ctx, p.snapshot.Owners, p.record, problems)
	bindErr := c.binder.bind(ctx)
	firewallErr := c.admitNodes(ctx, p.nodeChanges.Load())
	statusErr := p.writeStatus(ctx, c.binder, cmp.Or(troubleOf(failure), c.waiting), !c.moving && !c.ran)
	if c.ran && failure == nil && p.snapshot.Status != nil {
		p.next.within(minWakeup)
	}
	return cmp.Or(publishErr, bindErr, firewallErr, statusErr, failure)
}

// writeStatus is told whether the pass has found nothing left to do.
func (p *pass) writeStatus(ctx context.Context, b *binder, trouble state.Trouble, atRest bool) error {
	if p.snapshot.Status == nil || p.limiter.stopped() {
		return nil
	}
	progress, err := b.progress(ctx)
	if err != nil {
		return err
	}
	progress.Answers = progress.Answers && atRest
	if trouble.Reason != "" && (trouble.Reason != ReasonWaiting || progress.Trouble.Reason == "") {
		progress.Trouble = trouble
	}
	return p.writer.writeStatus(ctx, p.snapshot, progress)
}

// troubleOf is empty unless the owners should hear of the error.
func troubleOf(err error) state.Trouble {
	forOwners, ok := errors.AsType[*problem.Error](err)
	if !ok || forOwners.Message == errStopping.Error() {
		return state.Trouble{}
	}
	return state.Trouble{Reason: forOwners.Reason, Message: kube.Clip(forOwners.Message, maxMessageSize)}
}

// readFailure returns an error if an object could not be read, since it then looked like one that does not exist.
func readFailure(cluster *render.Live, next *wakeup) error {
	if cluster.Err == nil {
		return nil
	}
	next.within(10 * time.Second)
	return problem.Errorf(problem.Retry, "ReadFailed", "%v; nothing is changed until it can be read", cluster.Err)
}

// admitOwners leaves out the owners that the front end refuses, and all of them if only guests remain.
func (p *pass) admitOwners(ctx context.Context) error {
	var admitted []Owner
	for _, owner := range p.snapshot.Owners {
		refusal := p.frontEnd.Admit(owner, p.record, p.cluster)
		if refusal == nil {
			admitted = append(admitted, owner)
			continue
		}
		p.report.warn(ctx, owner, refusal.Reason, refusal.Message)
		p.next.within(15 * time.Second)
	}
	p.snapshot.Owners = admitted
	if len(admitted) > 0 && admitted[0].Guest {
		p.snapshot.Owners = nil
	}
	return readFailure(p.cluster, &p.next)
}

// checkForLostState holds a new load balancer whose owner already has an address, and so most likely has one already.
func (p *pass) checkForLostState() error {
	kind := p.frontEnd.Kind()
	for _, owner := range p.snapshot.audience() {
		address := p.frontEnd.Address(owner.Object)
		moving := slices.ContainsFunc(Joined(kind, owner.Object), func(id string) bool { return id != p.key.Name })
		if address == "" || moving {
			continue
		}
		why := fmt.Sprintf("%s %s has the address %s, but its state, Secret %s/%s, does not exist. "+
			"Restore that, or a second load balancer might be built",
			kind, owner.Object.GetName(), address, p.Store.Namespace, state.SecretName(p.key.Name))
		hash := model.Hash("rebuild", string(owner.Object.GetUID()), address)
		if err := driver.Hold(approvals(p.snapshot.Owners), hash, why); err != nil {
			p.next.within(15 * time.Second)
			return err
		}
	}
	return nil
}

// newConverger puts together the parts that act on the record, once it and its owners are settled.
func (p *pass) newConverger() *converger {
	owners, leavers := p.snapshot.Owners, p.snapshot.Leavers
	b := &binder{
		client: p.client, drivers: p.Drivers, dryRun: p.DryRun, record: p.record,
		kind: p.frontEnd.Kind(), owners: owners, leavers: leavers, next: &p.next, report: &p.report,
	}
	e := &executor{
		open: p.open, drivers: p.Drivers, store: p.Store, dryRun: p.DryRun, record: p.record, log: p.report.log,
	}
	a := &applier{
		executor: e, binder: b, report: &p.report, renderer: p.Renderer, drivers: p.Drivers, dryRun: p.DryRun,
		record: p.record, approvals: approvals(owners), nodes: p.cluster.Nodes,
	}
	return &converger{
		applier: a, binder: b, report: &p.report, renderer: p.Renderer, limiter: p.limiter, dryRun: p.DryRun,
		uncached: p.reader, record: p.record, cluster: p.cluster, history: p.history, next: &p.next,
		retries: backoff{p.history.failures, approvals(slices.Concat(owners, leavers)), &p.next},
	}
}
