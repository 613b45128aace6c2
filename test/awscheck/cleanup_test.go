package main

import (
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/proc"
)

func TestItCleansUpAfterASignal(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE} {
		t.Run(signal.String(), func(t *testing.T) {
			w := simulated(t, elbsim.Options{})
			w.sim.Inject(elbsim.Fault{Action: elbsim.RegisterTargets, Hang: true})
			resume := w.sim.Inject(elbsim.Fault{Action: elbsim.DeleteTargetGroup, Hang: true})
			p := w.start()
			w.awaitCall(p, elbsim.RegisterTargets)
			must(t, p.Signal(signal))

			t.Log("a second signal does not stop the clean-up")
			w.awaitCall(p, elbsim.DeleteTargetGroup)
			must(t, p.Signal(signal))
			resume()
			w.expectEnd(p, false, "stopped early", "^Nothing of run .* is left")
			w.expectNothingLeft()
		})
	}
}

func TestMakeWaitsForTheCleanUp(t *testing.T) {
	for name, interrupt := range map[string]func(*proc.Process) error{
		// A terminal signals the whole group, which proc made for this make alone.
		"Ctrl-C":  func(p *proc.Process) error { return syscall.Kill(-p.PID(), syscall.SIGINT) },
		"SIGTERM": func(p *proc.Process) error { return p.Signal(syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			w := simulated(t, elbsim.Options{})
			w.sim.Inject(elbsim.Fault{Action: elbsim.RegisterTargets, Hang: true})
			p := w.make("VPC="+w.vpc, "CONFIRM="+consent, "AWSFLAGS=-lag=0")
			w.awaitCall(p, elbsim.RegisterTargets)
			must(t, interrupt(p))
			w.expectEnd(p, false, "^Nothing of run .* is left")
			w.expectNothingLeft()
		})
	}
}

func TestAGroupThatIsBeingMadeAtTheInterruptIsDeleted(t *testing.T) {
	w := simulated(t, elbsim.Options{})
	w.sim.Inject(elbsim.Fault{Action: elbsim.CreateTargetGroup, Delay: time.Second})
	p := w.start()
	w.awaitCall(p, elbsim.CreateTargetGroup)
	must(t, p.Signal(syscall.SIGINT))
	w.expectEnd(p, false, "stopped early")
	if calls := w.sim.Calls().Of(elbsim.CreateTargetGroup); len(calls.Applied()) != len(calls) {
		t.Errorf("it ended while a group was being made: %+v", calls)
	}
	w.expectNothingLeft()
}

func TestItCleansUpAfterItsTimeIsUp(t *testing.T) {
	w := simulated(t, elbsim.Options{})
	w.sim.Inject(elbsim.Fault{Action: elbsim.RegisterTargets, Hang: true})
	w.expectEnd(w.start("-timeout=10s"), false, "it took longer than 10s", "^Nothing of run .* is left")
	w.expectNothingLeft()
}

func TestWhatWasMadeWithALostReplyIsFoundByItsTag(t *testing.T) {
	w := simulated(t, elbsim.Options{})
	w.sim.Inject(elbsim.Fault{Action: elbsim.CreateSecurityGroup, LoseReply: true, Times: 1})
	w.sim.Deny(elbsim.RegisterTargets)
	w.expectEnd(w.start(), false, "^Nothing of run .* is left")
	w.expectNothingLeft()
}

var printedCommand = regexp.MustCompile(`make test-aws (CONFIRM=\S+) (CLEAN=(\S+))`)

func TestThePrintedCommandCleansUpAfterAKill(t *testing.T) {
	w := simulated(t, elbsim.Options{PageSize: 2})
	// By the time of this call, the child has ended and every group is made.
	resume := w.sim.Inject(elbsim.Fault{Action: elbsim.DescribeTags, Hang: true})
	p := w.start()
	w.awaitCall(p, elbsim.DescribeTags)
	p.Kill()
	resume()
	command := printedCommand.FindStringSubmatch(p.Log())
	if command == nil || len(w.inventory()) == 0 {
		t.Fatalf("want a command and something left, after\n%s", p.Log())
	}

	t.Log("a name like the run's is not enough")
	w.before = []string{w.sim.AddGroup(elbsim.GroupOptions{Name: "hawser-test-" + command[3] + "-99"}).ARN}
	w.expectEnd(w.make(command[1], command[2]), true, "^Nothing of run "+command[3]+" is left")
	w.expectNothingLeft()
}

func TestAFailedCleanUpNamesWhatIsLeftAndDeletesTheRest(t *testing.T) {
	w := simulated(t, elbsim.Options{})
	w.sim.Deny(elbsim.DeleteSecurityGroup)
	p := w.start()
	w.expectEnd(p, false, "^--- PASS: TargetGroups ", "may be left behind.*\n.*"+printedCommand.String())
	if left := w.inventory(); len(left) != 1 || !strings.Contains(p.Log(), "delete "+left[0]) {
		t.Errorf("%q are left, after\n%s", left, p.Log())
	}
}
