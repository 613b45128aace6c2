package inspect

import (
	"cmp"
	"context"
	"sync"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// callsAtOnce is low, since the controller draws on the same allowance.
const callsAtOnce = 4

// reading is a pool as the cloud showed it.
type reading struct {
	info    cloud.Info
	members map[cloud.Target]cloud.Member
	err     *problem.Error
}

func (r reading) holds(t cloud.Target) bool {
	member, ok := r.members[t]
	return ok && member.State != cloud.Draining && !member.Failed
}

// patiently makes a call again after a passing fault.
func patiently(ctx context.Context, call func() error) *problem.Error {
	for pause := 250 * time.Millisecond; ; pause *= 2 {
		err := problem.Classify(call())
		if err == nil || err.Kind.NeedsPerson() {
			return err
		}
		if pause > 8*time.Second || pause > time.Second && err.Kind != problem.Throttled {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

func patientlyGet[T any](ctx context.Context, get func(context.Context) (T, error)) (result T, _ *problem.Error) {
	err := patiently(ctx, func() (err error) {
		result, err = get(ctx)
		return err
	})
	return result, err
}

// describe asks about one pool.
func (s *Installation) describe(ctx context.Context, ref cloud.Ref, depth cloud.Depth) (d cloud.Description) {
	// The last error is in d.
	_ = patiently(ctx, func() error {
		if d = s.Clouds[ref.Cloud].Describe(ctx, []cloud.Ref{ref}, depth)[0]; d.Err != nil {
			return d.Err
		}
		return nil
	})
	return d
}

// apply makes changes, and returns the first error that lasts. It repeats those that worked, which is harmless.
func (s *Installation) apply(
	ctx context.Context, ref cloud.Ref, info cloud.Info, changes []cloud.Change,
) *problem.Error {
	return patiently(ctx, func() error {
		return cloud.FirstError(changes, s.Clouds[ref.Cloud].Apply(ctx, ref, info, changes))
	})
}

func (s *Installation) readPool(ctx context.Context, ref cloud.Ref) (r reading) {
	d := s.describe(ctx, ref, cloud.Brief)
	r.info, r.err = d.Info, d.Err
	if r.err != nil {
		return r
	}
	var members []cloud.Member
	r.err = patiently(ctx, func() (err error) {
		members, err = s.Clouds[ref.Cloud].List(ctx, ref)
		return err
	})
	if r.err != nil {
		return r
	}
	r.members = make(map[cloud.Target]cloud.Member, len(members))
	for _, member := range members {
		r.members[member.Target] = member
	}
	r.info = r.info.JudgedBy(members)
	return r
}

// inspect adds what only a full description has. Without the permission for that, info stays as it is.
func (s *Installation) inspect(ctx context.Context, ref cloud.Ref, info cloud.Info) cloud.Info {
	if d := s.describe(ctx, ref, cloud.Full); d.Err == nil && !d.Info.Assumed {
		return d.Info
	}
	return info
}

// resolve works out a binding's wanted targets. With an error, the input has what could be read before it.
func (inv *inventory) resolve(
	ctx context.Context,
	ref cloud.Ref,
	q resolve.Query,
) (resolve.Input, resolve.Result, error) {
	objects := inv.reader.Objects(ctx)
	in, _ := resolve.Load(objects, q) // Only an error leaves something unread.
	result := resolve.Resolve(in)
	if result.NeedsRanges && ref.ID != "" {
		in.Info = inv.inspect(ctx, ref, in.Info)
		result = resolve.Resolve(in)
	}
	return in, result, objects.Err()
}

// read asks the cloud once for each pool and identity.
func (inv *inventory) read(ctx context.Context, ref cloud.Ref) reading {
	ref = cloud.Ref{PoolID: ref.PoolID, Access: ref.Access}
	read := sync.OnceValue(func() reading { return inv.readPool(ctx, ref) })
	once, _ := inv.readings.LoadOrStore(ref, read)
	return once.(func() reading)()
}

// locate returns the pool of a binding. If the policy refuses it, no cloud is asked.
func (inv *inventory) locate(ctx context.Context, b *v1beta1.TargetBinding) (cloud.Ref, *problem.Error) {
	ref, _, err := inv.Clouds.RefOf(b)
	allowed := func() *problem.Error {
		return inv.Policy.Check(engine.PolicyRequest(b, ref, inv.Clouds, inv.serves(access.SecurityGroups)))
	}
	err = cmp.Or(err, allowed())
	if err != nil || ref.ID != "" {
		return ref, err
	}
	found := inv.describe(ctx, ref, cloud.Brief)
	ref.ID = found.ID
	return ref, cmp.Or(found.Err, allowed())
}

// label is the same for every way of naming one pool, without asking a cloud. Two pools may share one.
func label(id string) string {
	if arn, err := cloud.ParseGroupARN(id); err == nil {
		return arn.Name
	}
	return id
}

// PoolName returns what people call a pool: a target group's name, or else the ID.
func PoolName(id string) string { return label(id) }

// poolOf returns the ID or the name by which a binding names its pool.
func (s *Installation) poolOf(b *v1beta1.TargetBinding) string {
	ref, _, _ := s.Clouds.RefOf(b)
	return cmp.Or(ref.ID, ref.Name)
}

// maybeSame reports whether two IDs or names can mean one pool.
func maybeSame(a, b string) bool { return a != "" && (a == b || label(a) == b || a == label(b)) }
