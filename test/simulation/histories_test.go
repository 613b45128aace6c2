package simulation

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hawser.dev/hawser/test/simulation/history"
	"hawser.dev/hawser/test/simulation/world"
)

func TestMain(m *testing.M) {
	// A history makes much garbage and keeps little. The limit is low because the race detector multiplies it.
	debug.SetGCPercent(1600)
	debug.SetMemoryLimit(256 << 20)
	m.Run()
}

func setting(t *testing.T, name string, otherwise uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

func play(h history.History, trace func(string)) *world.Violation {
	return h.Play(func(c *world.Cluster) world.Leader { return newLeader(c) }, trace)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It cannot fail with these arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// firstOnHAProxy is the first of the seeds whose histories play on HAProxy.
const firstOnHAProxy = 1_000_000_001

func draw(seed uint64) history.History {
	if seed >= firstOnHAProxy {
		return history.DrawOnHAProxy(seed)
	}
	return history.Draw(seed)
}

func TestHistories(t *testing.T) {
	playHistories(t, setting(t, "HAWSER_FIRST_SEED", 1), setting(t, "HAWSER_HISTORIES", 400))
}

func TestHistoriesOnHAProxy(t *testing.T) {
	playHistories(t, firstOnHAProxy, setting(t, "HAWSER_HISTORIES", 400)/10)
}

func playHistories(t *testing.T, first, count uint64) {
	var (
		mu      sync.Mutex
		failed  = map[string][]uint64{}
		taken   atomic.Uint64
		workers sync.WaitGroup
	)
	began := cpuTime()
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := taken.Add(1); n <= count; n = taken.Add(1) {
				if v := play(draw(first+n-1), nil); v != nil {
					mu.Lock()
					failed[v.Kind] = append(failed[v.Kind], first+n-1)
					mu.Unlock()
				}
			}
		})
	}
	workers.Wait()
	t.Logf("the seeds %d to %d took %v of CPU each", first, first+count-1, (cpuTime()-began)/time.Duration(count))
	for _, kind := range slices.Sorted(maps.Keys(failed)) {
		slices.Sort(failed[kind])
		t.Errorf("VIOLATION: %s, in %d: %v", kind, len(failed[kind]), failed[kind])
	}
	if t.Failed() {
		t.Log("to see one: HAWSER_SEED=<seed> go test -run TestReplay ./test/simulation/")
	}
}

// These hang on the order of events within milliseconds, which a story cannot set.
func TestRareHistories(t *testing.T) {
	for seed, subject := range map[uint64]string{
		3874:   "a floor of one does not count on a target that leaves for having served alone",
		294574: "a new binding has no say in what its namesake left in another pool",
		429990: "someone puts a target back just before a new pod gets its address",
		430745: "a retained target has no claim to a rule that someone revoked, and another binding made again",
		432194: "no rule is revoked while a new target's security group is unknown",
		514617: "a move to another zone stops when its binding is deleted, also under a stale cache",
	} {
		if v := play(history.Draw(seed), nil); v != nil {
			t.Errorf("seed %d, %s: %v", seed, subject, v)
		}
	}
}

// traceLines is how much of a history is printed. An engine that never rests writes millions of lines.
const traceLines = 5_000

func traceOf(h history.History) (lines []string) {
	keep := func(line string) { lines = append(lines[max(0, len(lines)-traceLines):], line) }
	_ = play(h, keep) // The trace shows a violation.
	return lines
}

func TestReplay(t *testing.T) {
	if os.Getenv("HAWSER_SEED") == "" {
		t.Skip("HAWSER_SEED names the history to replay")
	}
	h := draw(setting(t, "HAWSER_SEED", 0))
	v := play(h, nil)
	if v != nil {
		h = h.Shrink(func(shorter history.History) bool {
			other := play(shorter, nil)
			return other != nil && other.Kind == v.Kind
		})
		t.Fail()
	}
	fmt.Printf("%v\n%s\n", h, strings.Join(traceOf(h), "\n"))
}

func TestAHistoryReplaysExactly(t *testing.T) {
	for seed := range uint64(40) {
		if diff := cmp.Diff(traceOf(history.Draw(seed)), traceOf(history.Draw(seed))); diff != "" {
			t.Fatalf("seed %d:\n%s", seed, diff)
		}
	}
}
