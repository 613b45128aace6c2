package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/provision/state"
)

// Action is what a restore does about one load balancer.
type Action string

// The actions.
const (
	// Create stores a state that the cluster lacks.
	Create Action = "restore"
	// Overwrite stores the backup's state in place of the cluster's.
	Overwrite Action = "overwrite"
	// TakeOver makes a state that was copied here from another cluster this one's.
	TakeOver Action = "take over"
	// Keep leaves a state that is at least as new as the backup's.
	Keep Action = "keep"
)

// Restore puts a Backup into the Stores.
type Restore struct {
	Stores
	Backup Backup
	// OldClusterIsGone is a person's word that no other cluster will act on these load balancers again.
	OldClusterIsGone bool
	// Overwrite has the IDs whose present states may be lost.
	Overwrite []string
}

// Step is the plan for one load balancer.
type Step struct {
	Record *state.Record
	// Action is empty if Refused is set.
	Action  Action
	Refused error

	slot    state.Slot
	ledgers []ledger.Contents
}

// Plan has a Step for each load balancer of the backup. It only reads.
func (r Restore) Plan(ctx context.Context) (steps []Step, _ error) {
	for _, id := range r.Overwrite {
		if !slices.ContainsFunc(r.Backup.Records, func(record *state.Record) bool { return record.ID == id }) {
			return nil, fmt.Errorf("--overwrite: the backup has no load balancer %q; --dry-run lists the IDs", id)
		}
	}
	present, err := r.allLedgers(ctx)
	if err != nil {
		return nil, err
	}
	// Another cluster's ledgers may have been copied here, and be newer than the backup's.
	copied := slices.DeleteFunc(present, func(book ledger.Contents) bool {
		return book.Cluster == r.Ledgers.Cluster || book.Err != nil
	})
	for _, record := range r.Backup.Records {
		step, err := r.planOne(ctx, record)
		if err != nil {
			step = Step{Record: record, Refused: err}
		}
		step.ledgers = ledgersOf(step.Record, slices.Concat(copied, r.Backup.Ledgers))
		steps = append(steps, step)
	}
	return steps, nil
}

func (r Restore) planOne(ctx context.Context, saved *state.Record) (Step, error) {
	slot, err := r.States.Slot(ctx, saved.ID)
	step := Step{Record: saved, slot: slot}
	switch present := slot.Record; {
	case err != nil:
		return step, err
	case present == nil && slot.Damage == nil:
		step.Action = Create
	case slices.Contains(r.Overwrite, saved.ID):
		step.Action = Overwrite
	case slot.Damage != nil:
		return step, slot.Damage
	default:
		if err := checkCovers(present, saved); err != nil {
			return step, err
		}
		if present.KeptBy() == r.States.Cluster {
			return Step{Record: present, Action: Keep}, nil
		}
		step.Action, step.Record = TakeOver, present
	}
	return step, r.checkSoleKeeper(ctx, step.Record)
}

// checkCovers fails unless present is the saved state, or has come from it.
func checkCovers(present, saved *state.Record) error {
	now, err := present.State()
	then, thenErr := saved.State()
	if err := errors.Join(err, thenErr); err != nil {
		return err
	}
	// A state has no lineage before its first apply.
	otherLineage := len(present.Tofu) > 0 && len(saved.Tofu) > 0 && now.Lineage != then.Lineage
	switch {
	case present.Identity != saved.Identity || otherLineage:
		return fmt.Errorf("the cluster has the state of another load balancer under this ID, at %s; "+
			"--overwrite %s replaces it, and leaves what it has built for you to delete in the cloud",
			cmp.Or(present.Outputs.Address(), "no address yet"), saved.ID)
	case now.Serial < then.Serial:
		return fmt.Errorf("the cluster has an older state of it; --overwrite %s replaces that", saved.ID)
	}
	return nil
}

// checkSoleKeeper fails if another Hawser may still act on the load balancer. Each would undo the other's changes.
func (r Restore) checkSoleKeeper(ctx context.Context, record *state.Record) error {
	if record.KeptBy() != r.States.Cluster && !r.OldClusterIsGone {
		return fmt.Errorf("it is kept by another cluster, %s; once Hawser will never run there again, "+
			"pass --old-cluster-is-gone", record.KeptBy())
	}
	if r.Backup.Namespace == r.States.Namespace {
		return nil
	}
	former := r.States
	former.Namespace = r.Backup.Namespace
	slot, err := former.Slot(ctx, record.ID)
	if err != nil || slot.Record == nil || slot.Record.KeptBy() != r.States.Cluster {
		return err
	}
	return fmt.Errorf("namespace %s still has its state; uninstall the Hawser there and delete Secret %s, "+
		"or correct --hawser-namespace", former.Namespace, state.SecretName(record.ID))
}

// Apply carries out a step. The state comes last, so that a restore which was cut short can be run again.
func (r Restore) Apply(ctx context.Context, step Step) error {
	if step.Refused != nil || step.Action == Keep {
		return nil
	}
	for _, book := range step.ledgers {
		if err := r.restoreLedger(ctx, book); err != nil {
			return fmt.Errorf("restore the ledger of pool %s: %w", book.Pool.ID, err)
		}
	}
	record := *step.Record
	if record.KeptBy() != r.States.Cluster {
		record.Keeper, record.Owners = r.States.Cluster, nil
	}
	record.Unclaimed, record.Definitions = true, nil
	return r.States.Fill(ctx, step.slot, &record)
}
