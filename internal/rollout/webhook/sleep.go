package webhook

import (
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/resolve"
)

// container is one that runs until its pod ends, with its place in the pod.
type container struct {
	corev1.Container
	path string
}

func runningContainers(pod *corev1.Pod) []container {
	var all []container
	for i, c := range pod.Spec.InitContainers {
		if resolve.IsSidecar(c) {
			all = append(all, container{c, "/spec/initContainers/" + strconv.Itoa(i)})
		}
	}
	for i, c := range pod.Spec.Containers {
		all = append(all, container{c, "/spec/containers/" + strconv.Itoa(i)})
	}
	return all
}

func (c container) preStop() *corev1.LifecycleHandler {
	if c.Lifecycle == nil {
		return nil
	}
	return c.Lifecycle.PreStop
}

// sleep returns how many seconds its hook is known to last.
func (c container) sleep() int64 {
	if c.preStop() == nil {
		return 0
	}
	return int64(resolve.SleepOf(c.preStop()) / time.Second)
}

// sleepPatch collects the changes that keep a pod running until the load balancer has stopped sending to it.
type sleepPatch struct {
	pod     *corev1.Pod
	seconds int64

	operations []jsonpatch.Operation
	warnings   []string
}

// addSleep makes every container sleep before it is stopped. Given its own result, it changes nothing.
func addSleep(pod *corev1.Pod, seconds int64, nativeSleep bool) ([]jsonpatch.Operation, []string) {
	p := sleepPatch{pod: pod, seconds: seconds}
	containers := runningContainers(pod)
	changed := map[string]bool{}
	for _, c := range containers {
		if c.sleep() < seconds {
			changed[c.Name] = p.setHook(c, nativeSleep)
		}
	}

	grace := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	sleeps := slices.ContainsFunc(containers, func(c container) bool { return changed[c.Name] || c.sleep() >= seconds })
	if !sleeps {
		return nil, p.warnings
	}
	if len(p.operations) == 0 && grace > seconds && addedGrace(pod) == 0 {
		return nil, p.warnings // Its author has seen to everything.
	}
	ownGrace := max(grace-addedGrace(pod), 1)
	p.extendGrace(grace, ownGrace)
	for _, c := range containers {
		if changed[c.Name] {
			p.limitProbeGrace(c, max(c.sleep(), 1))
		} else {
			p.limitProbeGrace(c, ownGrace)
		}
	}
	return p.operations, p.warnings
}

func (p *sleepPatch) add(path string, value any) {
	p.operations = append(p.operations, jsonpatch.NewOperation("add", path, value))
}

func (p *sleepPatch) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// setHook gives a container the sleep, and reports whether that could be done.
func (p *sleepPatch) setHook(c container, nativeSleep bool) bool {
	sleep := &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: p.seconds}}
	own := c.preStop()
	if own == nil && !nativeSleep {
		sleep = &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sleep", fmt.Sprint(p.seconds)}}}
		p.warn("the API server or a kubelet is older than 1.30 and has no preStop sleep, so container %s "+
			"runs the program sleep, which its image must have", c.Name)
	}
	switch {
	case c.Lifecycle == nil:
		p.add(c.path+"/lifecycle", corev1.Lifecycle{PreStop: sleep})
	case own == nil || own.Sleep != nil:
		p.add(c.path+"/lifecycle/preStop", sleep)
	default:
		command := withLongerSleep(own.Exec, p.seconds)
		if command == nil {
			p.warn("container %s has its own preStop hook, which may be too short: traffic can arrive for %ds",
				c.Name, p.seconds)
			return false
		}
		p.add(c.path+"/lifecycle/preStop/exec/command", command)
	}
	return true
}

var (
	shells = []string{"sh", "bash", "ash", "dash"}
	// leadingSleep finds the seconds in a script that does nothing else until it has slept.
	leadingSleep = regexp.MustCompile(`^\s*(?:[\w/]*/)?sleep[ \t]+(\d+)s?[ \t]*(?:$|;|&&|\n)`)
)

// withLongerSleep returns a hook's command with the sleep that it begins with set to seconds.
// It returns nil for any other hook: its image may have neither a shell nor a sleep to put in front.
func withLongerSleep(hook *corev1.ExecAction, seconds int64) []string {
	if hook == nil {
		return nil
	}
	command, longer := slices.Clone(hook.Command), strconv.FormatInt(seconds, 10)
	switch {
	case len(command) == 2 && leadingSleep.MatchString(strings.Join(command, " ")):
		command[1] = longer
		return command
	case len(command) >= 3 && slices.Contains(shells, path.Base(command[0])) && command[1] == "-c":
		script := command[2]
		if at := leadingSleep.FindStringSubmatchIndex(script); at != nil {
			command[2] = script[:at[2]] + longer + script[at[3]:]
			return command
		}
	}
	return nil
}

// addedGrace returns how many seconds an earlier call added to the pod's grace period.
func addedGrace(pod *corev1.Pod) int64 {
	seconds, err := strconv.ParseInt(pod.Annotations[annotation.AddedGrace], 10, 64)
	if err != nil {
		return 0
	}
	return max(seconds, 0)
}

// extendGrace lets the pod keep its own time to shut down, since the sleep counts against the grace period.
func (p *sleepPatch) extendGrace(grace, ownGrace int64) {
	longer := min(ownGrace, math.MaxInt64-p.seconds) + p.seconds
	if longer <= grace {
		return
	}
	p.add("/spec/terminationGracePeriodSeconds", longer)
	added := strconv.FormatInt(p.seconds, 10)
	if len(p.pod.Annotations) == 0 {
		p.add("/metadata/annotations", map[string]string{annotation.AddedGrace: added})
	} else {
		p.add("/metadata/annotations/"+escape(annotation.AddedGrace), added)
	}
}

// limitProbeGrace keeps a restart from waiting for the sleep. The kubelet runs the preStop hook after a failed
// liveness or startup probe too, and only the probe's own grace period cuts that short.
func (p *sleepPatch) limitProbeGrace(c container, seconds int64) {
	limit := func(field string, probe *corev1.Probe) {
		if probe != nil && probe.TerminationGracePeriodSeconds == nil {
			p.add(c.path+"/"+field+"/terminationGracePeriodSeconds", seconds)
		}
	}
	limit("livenessProbe", c.LivenessProbe)
	limit("startupProbe", c.StartupProbe)
}

// escape turns the key of a label or an annotation into a step of a patch's path.
func escape(key string) string { return strings.ReplaceAll(key, "/", "~1") }
