package engine

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/aws"
	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/problem"
)

// stage is a cluster, its ledgers and a cloud, in memory, around a running Loop.
// It lives in a synctest bubble, so its clock is fake and a leaked goroutine fails the test.
type stage struct {
	*Loop
	stop func()

	mu      sync.Mutex
	wanted  map[Key]map[cloud.Target]resolve.Want
	books   map[cloud.PoolID]ledger.Contents
	members map[string]map[cloud.Target]bool
	// latency is how long a pool takes to answer a registration.
	latency map[string]time.Duration
	reports map[string]Report
	// restless is how many more times the binding of that name changes when it is looked at, until web has targets.
	restless int
	// panics says where the work for a pool panics.
	panics map[string]string
}

func onStage(t *testing.T, test func(*testing.T, *stage)) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{
			wanted: map[Key]map[cloud.Target]resolve.Want{}, books: map[cloud.PoolID]ledger.Contents{},
			members: map[string]map[cloud.Target]bool{}, latency: map[string]time.Duration{},
			reports: map[string]Report{}, panics: map[string]string{},
		}
		s.Loop = NewLoop(New(Config{
			Cluster: s, Ledgers: stageLedgers{s}, Clouds: cloud.Clouds{cloud.Octavia: stagePool{stage: s}},
			Log: slog.New(slog.DiscardHandler),
		}))
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { s.Run(ctx, s) })
		s.stop = func() { cancel(); running.Wait() }
		defer s.stop()
		test(t, s)
	})
}

// bind makes a binding that wants the targets with the ports from first to last.
func (s *stage) bind(name, pool string, first, last int32, latency time.Duration) {
	defer s.lock()()
	wanted := map[cloud.Target]resolve.Want{}
	for port := first; port <= last; port++ {
		wanted[cloud.Target{ID: "10.0.0.1", Port: port}] = resolve.Want{}
	}
	s.wanted[Key{Name: name}], s.latency[pool] = wanted, latency
	s.Set(&v1beta1.TargetBinding{ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1beta1.TargetBindingSpec{Octavia: &v1beta1.OctaviaPool{PoolID: pool}}})
	s.Touch(Key{Name: name})
}

func (s *stage) lock() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

// after lets time pass, and returns a pool's size and a binding's state.
func (s *stage) after(d time.Duration, pool, binding string) string {
	time.Sleep(d)
	synctest.Wait()
	defer s.lock()()
	if err := s.reports[binding].Err; err != nil {
		return fmt.Sprint(len(s.members[pool]), " ", err.Reason)
	}
	return fmt.Sprint(len(s.members[pool]), " Ready")
}

func (s *stage) Report(r Report) { defer s.lock()(); s.reports[r.Key.Name] = r }
func (*stage) Notice(Notice)     {}

func (s *stage) Observe(pool cloud.PoolID, q resolve.Question) []resolve.Result {
	defer s.lock()()
	if s.panics[pool.ID] == "observe" {
		panic("a nil pointer")
	}
	if pool.ID == "restless" && s.restless > 0 && len(s.members["web"]) == 0 {
		s.restless--
		s.engine.TouchPool(pool)
	}
	results := make([]resolve.Result, len(q.Queries))
	for i, query := range q.Queries {
		result := resolve.Result{Revision: "1", Checked: true, Evidence: map[cloud.Target]resolve.Evidence{}}
		fact := resolve.BindingStalled
		if query.Binding != nil {
			result.Wanted, fact = s.wanted[query.Key()], resolve.AddressRemoved
		}
		for known := range q.Known {
			if _, wanted := result.Wanted[known.Target]; !wanted {
				result.Evidence[known.Target] = resolve.Evidence{Fact: fact}
			}
		}
		results[i] = result
	}
	return results
}

func (s *stage) Read(_ context.Context, read FreshRead) (FreshFacts, error) {
	results := s.Observe(cloud.PoolID{}, read.Question)
	return FreshFacts{Results: results, Intents: make([]source.DeletionIntent, len(results))}, nil
}

func (*stage) Prove(_ context.Context, _ cloud.Info, candidates []resolve.Candidate) (Proofs, error) {
	proofs := Proofs{}
	for _, c := range candidates {
		proofs[c] = resolve.Own
	}
	return proofs, nil
}

func (*stage) Leave(cloud.PoolID)                        {}
func (*stage) Barred(string, source.Kind) *problem.Error { return nil }
func (*stage) Definition() types.UID                     { return "" }

type stageLedgers struct{ *stage }

func (stageLedgers) NameOf(pool cloud.PoolID) string { return pool.ID }

func (s stageLedgers) All(context.Context) ([]ledger.Contents, error) {
	defer s.lock()()
	return slices.Collect(maps.Values(s.books)), nil
}

func (s stageLedgers) Load(ctx context.Context, pool cloud.PoolID) ([]ledger.Contents, error) {
	all, err := s.All(ctx)
	return slices.DeleteFunc(all, func(b ledger.Contents) bool { return b.Pool != pool }), err
}

func (s stageLedgers) Save(_ context.Context, b ledger.Contents) (string, error) {
	defer s.lock()()
	b.Name, b.Version = b.Pool.ID, b.Version+"+"
	s.books[b.Pool] = b
	return b.Version, nil
}

func (s stageLedgers) Delete(_ context.Context, pool cloud.PoolID, _ string) error {
	defer s.lock()()
	delete(s.books, pool)
	return nil
}

type stagePool struct {
	*stage
}

func (*stage) Drain(DrainReport) {}

func (stagePool) Parse(spec *v1beta1.TargetBindingSpec) (cloud.Ref, cloud.Placement, *problem.Error) {
	return (&octavia.Connector{}).Parse(spec)
}

func (stagePool) Traits(ref cloud.Ref) cloud.Traits {
	traits := (&octavia.Connector{}).Traits(ref)
	traits.Budget, traits.Limits = "account", aws.DefaultLimits
	return traits
}

func (stagePool) Describe(_ context.Context, refs []cloud.Ref, _ cloud.Depth) []cloud.Description {
	return []cloud.Description{{ID: refs[0].ID}}
}

func (p stagePool) List(_ context.Context, ref cloud.Ref) (members []cloud.Member, _ error) {
	defer p.lock()()
	if p.panics[ref.ID] == "list" {
		panic("a nil pointer")
	}
	for t := range p.members[ref.ID] {
		members = append(members, cloud.Member{Target: t, State: cloud.Healthy})
	}
	return members, nil
}

func (p stagePool) Apply(
	ctx context.Context, ref cloud.Ref, _ cloud.Info, changes []cloud.Change,
) map[cloud.Target]cloud.Outcome {
	if changes[0].Action == cloud.Register {
		unlock := p.lock()
		answer := time.After(p.latency[ref.ID])
		unlock()
		select {
		case <-ctx.Done():
			return cloud.AllEnded(changes, ctx.Err())
		case <-answer:
		}
	}
	defer p.lock()()
	if p.members[ref.ID] == nil {
		p.members[ref.ID] = map[cloud.Target]bool{}
	}
	for _, c := range changes {
		p.members[ref.ID][c.Target] = true
		if c.Action == cloud.Deregister {
			delete(p.members[ref.ID], c.Target)
		}
	}
	return cloud.AllEnded(changes, nil)
}

func TestAHangingPoolDelaysNoOther(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		for i := range 10 {
			s.bind(fmt.Sprint("hanging", i), fmt.Sprint("hanging", i), 1, 1, time.Hour)
		}
		synctest.Wait()
		s.bind("web", "web", 1, 3, 0)
		if got := s.after(time.Millisecond, "web", "web"); got != "3 Ready" {
			t.Error(got)
		}
	})
}

func TestAPoolThatNeverComesToRestStopsNoOther(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.bind("restless", "restless", 1, 1, 0)
		time.Sleep(time.Second)
		synctest.Wait()

		unlock := s.lock()
		s.restless = 200_000
		s.Touch(Key{Name: "restless"})
		unlock()
		s.bind("web", "web", 1, 3, 0)
		synctest.Wait()
		defer s.lock()()
		if s.restless == 0 {
			t.Error("the other pool had to wait until the restless one had come to rest")
		}
	})
}

func TestAPanicStallsOnlyItsPool(t *testing.T) {
	for _, where := range []string{"observe", "list"} {
		onStage(t, func(t *testing.T, s *stage) {
			s.bind("broken", "broken", 1, 2, 0)
			time.Sleep(time.Second)
			unlock := s.lock()
			s.panics["broken"] = where
			unlock()
			if got := s.after(5*time.Minute, "broken", "broken"); got != "2 InternalError" {
				t.Errorf("in %s: %s", where, got)
			}
			s.bind("web", "web", 1, 3, 0)
			if got := s.after(time.Millisecond, "web", "web"); got != "3 Ready" {
				t.Errorf("in %s, the other pool: %s", where, got)
			}

			unlock = s.lock()
			clear(s.panics)
			unlock()
			s.bind("broken", "broken", 1, 1, 0)
			if got := s.after(time.Minute, "broken", "broken"); got != "1 Ready" {
				t.Errorf("in %s, once the cause has gone: %s", where, got)
			}
		})
	}
}

func TestADeletedLedgerIsWrittenAgainAtOnce(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.bind("web", "web", 1, 3, 0)
		time.Sleep(time.Minute)
		unlock := s.lock()
		clear(s.books)
		unlock()
		s.LedgerDeleted("web")
		synctest.Wait()
		defer s.lock()()
		if got := s.books[cloud.PoolID{Cloud: cloud.Octavia, ID: "web"}].Targets; len(got) != 3 {
			t.Errorf("the ledger has %+v", got)
		}
	})
}

func TestAStopFinishesTakingABindingBack(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.bind("web", "web", 1, 3, 0)
		time.Sleep(time.Minute)
		s.Delete(Key{Name: "web"})
		synctest.Wait()
		s.stop()
		if len(s.members["web"])+len(s.books) > 0 {
			t.Errorf("left: %v, %+v", s.members, s.books)
		}
	})
}

func TestACleanStopLeavesInDoubtOnlyWhatIsInDoubt(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.bind("slow", "slow", 1, 1, drainFor/2)
		s.bind("hanging", "hanging", 1, 1, time.Hour)
		synctest.Wait()
		began := time.Now()
		s.stop()
		if time.Since(began) > drainFor {
			t.Errorf("stopping took %v on the fake clock", time.Since(began))
		}
		for pool, pending := range map[string]bool{"slow": false, "hanging": true} {
			got := s.books[cloud.PoolID{Cloud: cloud.Octavia, ID: pool}].Targets
			if len(got) != 1 || got[0].Pending() != pending {
				t.Errorf("the ledger of %s has %+v", pool, got)
			}
		}
	})
}

func TestBindingsThatTogetherPassTheLimitAreRefusedTheRest(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.members["shared"] = map[cloud.Target]bool{}
		for port := range int32(resolve.MaxTargets - 1) {
			s.members["shared"][cloud.Target{ID: "10.0.0.1", Port: port + 1}] = true
		}
		s.bind("first", "shared", 1, resolve.MaxTargets-1, 0)
		synctest.Wait()
		s.bind("second", "shared", 30_001, 30_003, 0)
		if got := s.after(time.Second, "shared", "second"); got != "20000 TooManyTargets" {
			t.Error(got)
		}
		s.bind("first", "shared", 3, resolve.MaxTargets-1, 0)
		if got := s.after(15*time.Second, "shared", "second"); got != "20000 Ready" {
			t.Errorf("once there is room: %s", got)
		}
	})
}
