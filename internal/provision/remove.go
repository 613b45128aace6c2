package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// remove destroys a load balancer that has no owner left.
func (p *pass) remove(ctx context.Context) error {
	leavers := p.snapshot.Leavers
	if p.record == nil {
		p.reportLostState(ctx)
		return cmp.Or(p.writer.release(ctx, leavers, nil), p.writer.writeStatus(ctx, p.snapshot, Progress{}))
	}
	if p.record.Unclaimed && len(leavers) == 0 {
		return nil
	}
	definitions, err := p.frontEnd.Definitions(ctx, p.reader)
	if err != nil {
		return err
	}
	if definitions.lostOwners(p.record.Definitions) && p.record.Serving != nil {
		return p.keepWithoutOwners(ctx, definitions.Owners)
	}
	if held := p.holdRemoval(); held != nil {
		return cmp.Or(p.keepForLeavers(ctx, held), held)
	}
	if p.DryRun {
		p.report.log.Info("dry run: would destroy the load balancer")
		return nil
	}
	if p.history.build != nil {
		return nil // Its end brings the next pass.
	}
	c := p.newConverger()
	keepAddress := slices.ContainsFunc(leavers, func(o Owner) bool { return o.KeepsAddress })
	destroy := func(ctx context.Context) error { return p.newApplier(c.binder).destroy(ctx, keepAddress) }
	if err := c.retries.attempt("destroy", func() error { return p.limiter.inSlot(ctx, destroy) }); err != nil {
		return err
	}
	// In this order, a crash leaves a record or a finalizer that brings the next pass here again.
	c.binder.vouch(nil)
	if err := cmp.Or(c.binder.unbind(ctx, leavers), c.binder.syncOwnerless(ctx, nil)); err != nil {
		return err
	}
	for _, leaver := range leavers {
		if err := p.writer.unpublish(ctx, leaver, p.record); err != nil {
			return err
		}
	}
	if err := p.Store.Delete(ctx, p.record); err != nil {
		return err
	}
	return cmp.Or(p.writer.release(ctx, leavers, p.record), p.writer.writeStatus(ctx, p.snapshot, Progress{}))
}

// keepWithoutOwners has a load balancer outlive its owners' CRD. Its bindings become its own, and the owners go, so
// that the CRD can.
func (p *pass) keepWithoutOwners(ctx context.Context, definition string) error {
	kept := problem.Errorf(problem.Wait, "DefinitionDeleted",
		"the CRD %s has been deleted, and its objects with it. The load balancer at %s keeps serving as it is. "+
			"A %s of the same name takes it over; to destroy it, make one and delete that",
		definition, p.record.Outputs.Address(), p.frontEnd.Kind())
	c := p.newConverger()
	p.keepUp(ctx, c, kept)
	if err := c.binder.bind(ctx); err != nil {
		return err
	}
	p.report.warnAll(ctx, kept.Reason, kept.Message)
	return cmp.Or[error](p.writer.release(ctx, p.snapshot.Leavers, nil), kept)
}

// keepForLeavers hands a load balancer that keeps serving to the leavers that still exist, and lets the others go.
func (p *pass) keepForLeavers(ctx context.Context, why error) error {
	c := p.newConverger()
	b := c.binder
	b.owners = slices.DeleteFunc(slices.Clone(p.snapshot.Leavers), Owner.gone)
	b.leavers = slices.DeleteFunc(slices.Clone(p.snapshot.Leavers), func(o Owner) bool { return !o.gone() })
	if err := p.writer.addFinalizers(ctx, b.owners); err != nil {
		return err
	}
	p.keepUp(ctx, c, why)
	if err := b.bind(ctx); err != nil {
		return err
	}
	return p.writer.release(ctx, b.leavers, p.record)
}

// holdRemoval asks for approval unless every owner was deleted, because a class or a group is easily mistyped.
func (p *pass) holdRemoval() error {
	leavers := p.snapshot.Leavers
	alive := slices.IndexFunc(leavers, func(o Owner) bool { return !o.gone() })
	if alive < 0 || p.record.Serving == nil {
		return nil
	}
	why := fmt.Sprintf("%s %s has changed its class or group, or its class is gone. "+
		"Its former load balancer, at %s, keeps serving and is not deleted",
		p.frontEnd.Kind(), leavers[alive].Object.GetName(), p.record.Outputs.Address())
	outputs := state.Record{Outputs: p.record.Outputs}
	return driver.Hold(approvals(leavers), model.Hash("release", p.record.ID, outputs.Hash()), why)
}

// reportLostState warns the leavers that show the address of a load balancer that has no record.
func (p *pass) reportLostState(ctx context.Context) {
	for _, leaver := range p.snapshot.Leavers {
		address := p.frontEnd.Address(leaver.Object)
		moved := len(Joined(p.frontEnd.Kind(), leaver.Object)) > 1
		if address != "" && !moved && p.writer.stillPublished(ctx, leaver) {
			p.report.warn(ctx, leaver, "StateLost", fmt.Sprintf(
				"Secret %s/%s does not exist, so the load balancer at %s is not destroyed; "+
					"delete it by hand, or restore the state with `hawser state restore`",
				p.Store.Namespace, state.SecretName(p.key.Name), address))
		}
	}
}
