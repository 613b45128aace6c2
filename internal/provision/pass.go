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

// pass is one look at one load balancer. It settles who owns it and whether it should exist. The converger does
// the rest.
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
	// heldByUpgrade means that this release refuses what an earlier one built, which therefore stays as it is.
	heldByUpgrade bool
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(parent context.Context, key reconcile.Request) (reconcile.Result, error) {
	ctx, end, ok := r.begin(parent)
	if !ok {
		return reconcile.Result{}, nil
	}
	defer end()
	// Nodes are read only when they have changed, so that dependency has to outlast a pass.
	read := map[render.Dependency]bool{{Resource: render.Nodes}: true}
	cluster := &render.Live{Ctx: ctx, Cached: r.client, Direct: r.reader, BeforeRead: func(d render.Dependency) {
		read[d] = true
		r.tracker.add(key, d)
	}}
	cluster.LeavingTaints = r.Renderer.Config.Nodes.LeavingTaints
	p := r.newPass(key, cluster)
	p.history.turn.Lock()
	defer p.history.turn.Unlock()
	cluster.Remembered = &p.history.pods
	cluster.Store = func(credentials, host string) ([]string, error) { return p.searchStore(ctx, credentials, host) }
	if build := p.history.build; build != nil {
		build.latest = nil // This pass says what is still needed.
	}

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
	case len(p.snapshot.Owners) == 0 && p.next.after == 0 && p.history.build == nil:
		r.histories.Delete(key)
		read = nil
	}
	if p.trouble.Reason == driver.ReasonHeld || p.heldByUpgrade {
		metrics.HeldPlans.WithLabelValues(key.Name).Set(1)
	} else {
		metrics.HeldPlans.DeleteLabelValues(key.Name)
	}
	p.history.endPass()
	r.tracker.keep(key, read)
	return reconcile.Result{RequeueAfter: p.next.after}, nil
}

// searchStore asks for another pass too, since no watch tells of a new certificate in the cloud.
func (p *pass) searchStore(ctx context.Context, credentials, host string) ([]string, error) {
	p.next.within(time.Minute)
	for _, d := range p.Drivers {
		if store, has := d.(driver.CertificateStore); has {
			return store.StoredCertificates(ctx, credentials, host)
		}
	}
	return nil, nil
}

// begin starts a pass or a build. It reports false during a shutdown.
func (r *reconciler) begin(parent context.Context) (ctx context.Context, end func(), ok bool) {
	ctx, end, ok = r.limiter.beginPass(parent)
	if ok && r.Fence != nil {
		ctx = cloud.WithFence(ctx, r.Fence)
	}
	return ctx, end, ok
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
		return p.remove(ctx)
	}

	var undecided error
	for _, leaver := range p.snapshot.Leavers {
		undecided = cmp.Or(leaver.Undecided, undecided)
	}
	p.snapshot.Leavers = slices.DeleteFunc(p.snapshot.Leavers, func(o Owner) bool { return o.Undecided != nil })
	err := undecided
	if undecided == nil {
		err = p.serve(ctx)
	} else if p.record != nil {
		// The leaver's bindings stay, since it may be back.
		p.keepUp(ctx, p.newConverger(), undecided)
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
	var record *state.Record
	if build := p.history.build; build != nil {
		record = build.record
	} else {
		record, err = p.Store.Load(ctx, p.key.Name)
	}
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

// saveTrouble stores the record, with what `hawser status` shows. It makes no record of its own, nor brings back a deleted one.
func (p *pass) saveTrouble(ctx context.Context) error {
	if p.DryRun || p.record == nil || !p.record.Stored() {
		return nil
	}
	p.record.Trouble = p.trouble
	return p.save(ctx)
}

func (p *pass) save(ctx context.Context) error {
	if p.DryRun {
		return nil
	}
	return p.Store.SaveChanges(ctx, p.record)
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
		if held := p.checkForLostState(); held != nil {
			return cmp.Or(p.writer.writeStatus(ctx, p.snapshot, Progress{Trouble: troubleOf(held)}), held)
		}
		p.setRecord(&state.Record{Identity: p.frontEnd.Identity(p.snapshot.Owners[0], p.Store.Cluster).MadeUnique()})
	}
	if err := p.writer.addFinalizers(ctx, p.snapshot.audience()); err != nil {
		return err
	}
	if p.record.Unclaimed {
		// The cloud may have changed since the backup, even where the objects have not.
		p.history.drift.due, p.history.caughtUp = true, false
		clear(p.history.served)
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
	p.history.drift.beginPass()
	p.heldByUpgrade = failure != nil && c.serving().Reading < model.Reading && p.record.Serving != nil
	failure = c.converge(ctx, blueprint, failure)
	p.history.drift.endPass(&p.next, p.history.build != nil)
	p.history.refusals.endPass(&p.next)
	if failure == nil && blueprint.Interim {
		p.next.within(time.Second)
	}
	// In this order, an owner never shows what a crash could make Hawser forget.
	if p.record.Stored() {
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	return cmp.Or(c.binder.bind(ctx), c.tell(ctx, blueprint, problems, failure), failure)
}

// keepUp is for a load balancer that keeps serving as it is, whatever its owners say.
func (p *pass) keepUp(ctx context.Context, c *converger, why error) {
	p.history.drift.beginPass()
	c.keepUp(ctx, nil, why)
	p.history.drift.endPass(&p.next, p.history.build != nil)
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
			"Restore that with `hawser state restore`, or a second load balancer might be built",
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
		client: p.client, drivers: p.Drivers, dryRun: p.DryRun, record: p.record, history: p.history,
		kind: p.frontEnd.Kind(), owners: owners, leavers: leavers, next: &p.next, report: &p.report,
		vouchers: p.Vouchers,
	}
	return &converger{
		pass: p, binder: b, built: p.Renderer.DriverOf(p.record.Blueprint), survey: newSurvey(),
		retries: backoff{p.history.failures, approvals(slices.Concat(owners, leavers)), &p.next},
	}
}

func (p *pass) newApplier(b *binder) *applier {
	e := &executor{
		open: p.open, drivers: p.Drivers, save: p.save, history: p.history, record: p.record, log: p.report.log,
	}
	return &applier{
		executor: e, binder: b, report: &p.report, renderer: p.Renderer, drivers: p.Drivers, dryRun: p.DryRun,
		record: p.record, approvals: approvals(p.snapshot.Owners),
	}
}
