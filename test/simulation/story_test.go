package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/simulation/judge"
	"hawser.dev/hawser/test/simulation/world"
)

// story is a world with two clusters, under the judge. Its clock is fake, so times are exact.
type story struct {
	*world.World
	t     *testing.T
	judge *judge.Judge
	// pool is the one that the story is about.
	pool          *world.Pool
	first, second *world.Cluster
	leaders       map[*world.Cluster]*leader
	log           []string
}

// setup is what a story's world has from the start.
type setup struct {
	world.Kind
	firewall bool
}

func newStory(t *testing.T, seed uint64, with setup, trace bool) *story {
	s := &story{World: world.New(seed), t: t, leaders: map[*world.Cluster]*leader{}}
	s.judge = judge.New(s.World)
	s.NewLeader = func(c *world.Cluster) world.Leader {
		s.leaders[c] = newLeader(c)
		return s.leaders[c]
	}
	if trace {
		s.Trace = func(line string) { s.log = append(s.log, line) }
	}
	if with.firewall {
		s.AddFirewall()
	}
	with.Name = "a"
	s.pool = s.AddPool(with.Kind)
	s.first, s.second = s.AddCluster(nil), s.AddCluster(nil)
	return s
}

// tell runs a story in an empty world. It tries several seeds, since the engine's timers have jitter.
func tell(t *testing.T, with setup, test func(s *story, c *world.Cluster)) {
	t.Helper()
	for seed := range uint64(8) {
		s := newStory(t, seed, with, true)
		test(s, s.first)
		if s.Violation != nil {
			t.Errorf("VIOLATION: %v", s.Violation)
		}
		if t.Failed() {
			t.Fatalf("seed %d:\n%s", seed, strings.Join(s.log[max(0, len(s.log)-300):], "\n"))
		}
	}
}

// stories is tell where both clusters have long bound the Service web as x, and the first has a pod at address 1.
func stories(t *testing.T, test func(s *story, first, second *world.Cluster)) {
	t.Helper()
	tell(t, setup{}, func(s *story, first *world.Cluster) {
		s.bind(first, "x", "web")
		s.bind(s.second, "x", "web")
		start(first, "web", 1)
		s.Run(3*time.Minute + s.UpTo(time.Minute))
		s.log = nil
		test(s, first, s.second)
	})
}

// bind binds a Service's pods to the story's pool.
func (s *story) bind(c *world.Cluster, name, service string, changes ...func(*world.Spec)) {
	spec := s.pool.Spec(service, v1beta1.ModePod)
	for _, change := range changes {
		change(&spec)
	}
	c.Bind(name, spec)
}

func minServing(floor string) func(*world.Spec) {
	return func(s *world.Spec) { s.MinServing = new(intstr.Parse(floor)) }
}

func mode(m v1beta1.Mode) func(*world.Spec) { return func(s *world.Spec) { s.Mode = m } }
func role(name string) func(*world.Spec)    { return func(s *world.Spec) { s.AWS.RoleARN = name } }
func weight(n int32) func(*world.Spec)      { return func(s *world.Spec) { s.Octavia.Weight = &n } }
func service(name string) func(*world.Spec) { return func(s *world.Spec) { s.Service.Name = name } }
func exclusive(s *world.Spec)               { s.Ownership = v1beta1.OwnershipExclusive }
func retain(s *world.Spec)                  { s.DeletionPolicy = v1beta1.DeletionRetain }
func byName(s *world.Spec)                  { s.AWS = &v1beta1.AWSPool{TargetGroupName: "a"} }
func suspend(s *world.Spec)                 { s.Suspend = true }

func rename(c *world.Cluster, from, to string) {
	spec := c.Binding(from).Spec
	c.Unbind(from)
	c.Bind(to, spec)
}

// Stories call a pod by the number of its address.

func target(n int) world.Target { return world.Target{ID: world.Address(n), Port: world.Port} }

func start(c *world.Cluster, app string, numbers ...int) {
	for _, n := range numbers {
		c.AddPod(world.Pod{App: app, Address: world.Address(n), Node: world.Pick(c.Nodes, n).Name})
	}
}

func startGated(c *world.Cluster, n int, broken bool) {
	c.AddPod(world.Pod{App: "web", Address: world.Address(n), Gate: "x", Broken: broken})
}

func pod(c *world.Cluster, n int) *world.Pod {
	if at := slices.IndexFunc(c.Pods, func(p *world.Pod) bool { return p.Address == world.Address(n) }); at >= 0 {
		return c.Pods[at]
	}
	return &world.Pod{}
}

func kill(c *world.Cluster, numbers ...int) {
	for _, n := range numbers {
		c.DeletePod(pod(c, n).Name)
	}
}

func edit(c *world.Cluster, change func(*world.Pod), numbers ...int) {
	for _, n := range numbers {
		c.EditPod(pod(c, n).Name, change)
	}
}

func failProbe(p *world.Pod)            { p.ProbeFails = true }
func passProbe(p *world.Pod)            { p.ProbeFails = false }
func breakDown(p *world.Pod)            { p.Broken = true }
func repair(p *world.Pod)               { p.Broken = false }
func label(app string) func(*world.Pod) { return func(p *world.Pod) { p.App = app } }

func failAllProbes(c *world.Cluster) {
	for _, p := range c.Pods {
		c.EditPod(p.Name, failProbe)
	}
}

func selectApp(c *world.Cluster, service, app string) {
	c.EditService(service, func(s *world.Service) { s.Selector = app })
}

func editNodes(c *world.Cluster, change func(*world.Node)) {
	for _, n := range c.Nodes {
		c.EditNode(n.Name, change)
	}
}

func cutOffNodes(c *world.Cluster) {
	for _, n := range c.Nodes {
		c.SetNodeReady(n.Name, "Unknown")
	}
}

// Expectations. After a violation the clock stands still, and they would only mislead.

func (s *story) errorf(format string, args ...any) {
	s.t.Helper()
	if s.Violation == nil {
		s.t.Errorf(format, args...)
	}
}

func (s *story) expectAfter(d time.Duration, n int, present bool) {
	s.t.Helper()
	s.Run(d)
	if is := s.pool.Member(target(n)).Registered(); is != present {
		s.errorf("after %v, %s is registered: %t", d, target(n), is)
	}
}

func (s *story) expectSize(after time.Duration, size int) {
	s.t.Helper()
	s.Run(after)
	if got := s.pool.Targets(); len(got) != size {
		s.errorf("after %v the pool holds %v, want %d targets", after, got, size)
	}
}

// expectKept expects the pool to hold so many targets after a long while, and none to have left.
func (s *story) expectKept(size int) {
	s.t.Helper()
	s.expectSize(10*time.Minute, size)
	if s.count(deregisters) > 0 {
		s.errorf("a target was deregistered")
	}
}

// These are in the trace once for each call.
const registers, deregisters = ": register [", ": deregister ["

func (s *story) count(text string) int { return strings.Count(strings.Join(s.log, "\n"), text) }

// runUntil stops within a millisecond of the trace's having a text once more.
func (s *story) runUntil(text string) {
	s.t.Helper()
	from, end := len(s.log), s.Now+time.Minute
	for !slices.ContainsFunc(s.log[from:], func(line string) bool { return strings.Contains(line, text) }) {
		if s.Now > end || s.Violation != nil {
			s.errorf("%q does not happen", text)
			return
		}
		s.Run(time.Millisecond)
	}
}
