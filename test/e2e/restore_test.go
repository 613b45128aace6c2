package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// restoreCase is one Hawser that lives through a restore of etcd.
type restoreCase struct {
	name string
	// standby makes it the standby of a leader that dies in the outage. Otherwise it runs without leader election.
	standby bool
	// late pauses it until the resource versions have caught up again.
	late bool
	// notices means that something shows it the restore.
	notices bool

	*world
	args  []string
	group *elbsim.Group
	slice *discoveryv1.EndpointSlice
	// leader is nil without leader election.
	leader *sandbox.Hawser
}

func TestAfterAnEtcdRestoreNoReplicaGoesOnWithItsOldCaches(t *testing.T) {
	t.Parallel()
	s := ownSite(t, sandbox.HawserCRDs)
	prompt := []*restoreCase{
		{name: "a standby", standby: true, notices: true},
		{name: "without leader election", notices: true},
	}
	late := []*restoreCase{
		{name: "a standby that looks late", standby: true, late: true, notices: true},
		{name: "without leader election, looking late", late: true},
	}
	all := slices.Concat(prompt, late)
	for _, c := range all {
		c.begin(s.world(t))
	}
	must(t, s.BackUpEtcd())

	const lostWrites = 300
	s.advanceVersions(t, lostWrites)
	for _, c := range all {
		c.setEndpoints(c.slice, "10.0.2.1", "10.0.2.2")
		c.expectTargets(c.group, at8080("10.0.2.1", "10.0.2.2")...)
	}
	s.StopAPIServer()
	for _, c := range all {
		if c.leader != nil {
			c.leader.Kill()
		}
		if c.late {
			must(t, c.hawser.Signal(syscall.SIGSTOP))
		}
	}
	must(t, s.RestoreEtcd(t.Context()))

	// These changes get versions that each cache believes it has seen.
	for _, c := range all {
		c.setEndpoints(c.slice, "10.0.2.1", "10.0.2.3")
	}
	for _, c := range prompt {
		t.Run(c.name, c.expectRecovery)
	}
	s.advanceVersions(t, 2*lostWrites)
	for _, c := range late {
		must(t, c.hawser.Signal(syscall.SIGCONT))
		t.Run(c.name, c.expectRecovery)
	}
}

func (c *restoreCase) begin(w *world) {
	c.world, c.group = w, w.sim.AddGroup(elbsim.GroupOptions{})
	if !c.standby {
		c.args = []string{"--leader-elect=false"}
	}
	w.start(c.args...)
	_, c.slice = w.external("web", "10.0.2.1")
	w.expectReady(w.bind("web", c.group.ARN))
	if c.standby {
		c.leader = w.hawser
		w.start()
	}
}

func (c *restoreCase) expectRecovery(t *testing.T) {
	if c.notices {
		sandbox.Eventually(t, func() error {
			if !c.hawser.Exited() {
				return errors.New("it still runs")
			}
			return nil
		})
		must(t, contains(c.hawser.Log(), "etcd was restored"))
		if c.hawser.Wait() == nil || c.standby && strings.Contains(c.hawser.Log(), "leading") {
			t.Errorf("it began to lead, or ended as if all were well:\n%s", c.hawser.Log())
		}
		// It wrote nothing to the pool before it ended.
		must(t, c.group.Holds(at8080("10.0.2.1", "10.0.2.2")...))
		c.start(c.args...)
	}
	sandbox.Eventually(t, func() error {
		if targets := c.group.Targets(); !slices.Contains(targets, "10.0.2.3:8080") {
			return fmt.Errorf("the pool lacks the new endpoint, and has %v", targets)
		}
		return nil
	})
}

// advanceVersions makes writes that Hawser does not watch.
func (s *site) advanceVersions(t *testing.T, writes int) {
	for range writes {
		filler := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "filler-"}}
		must(t, s.Client.Create(t.Context(), filler))
	}
}
