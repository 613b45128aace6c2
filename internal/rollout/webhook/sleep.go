package webhook

import (
	"fmt"
	"math"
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
		changed[c.Name] = p.setHook(c, nativeSleep)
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
			p.limitProbeGrace(c, min(max(c.sleep(), 1), ownGrace))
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

// setHook has a container begin its end with the sleep, and reports whether it changed anything for that.
func (p *sleepPatch) setHook(c container, nativeSleep bool) bool {
	own := c.preStop()
	if own != nil && own.Sleep == nil {
		return p.extendHook(c)
	}
	if c.sleep() >= p.seconds {
		return false
	}
	sleep := &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: p.seconds}}
	if own == nil && !nativeSleep {
		sleep = &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sleep", fmt.Sprint(p.seconds)}}}
		p.warn("the API server or a kubelet is older than 1.30 and has no preStop sleep, so container %s "+
			"runs the program sleep, which its image must have", c.Name)
	}
	if c.Lifecycle == nil {
		p.add(c.path+"/lifecycle", corev1.Lifecycle{PreStop: sleep})
	} else {
		p.add(c.path+"/lifecycle/preStop", sleep)
	}
	return true
}

// extendHook is setHook for a container whose own hook is a command or a request.
func (p *sleepPatch) extendHook(c container) bool {
	own := c.preStop().Exec
	command := sleepingFirst(own, p.seconds)
	if command == nil && c.sleep() < p.seconds {
		p.warn("container %s has its own preStop hook, which may be too short: traffic can arrive for %ds",
			c.Name, p.seconds)
	}
	if command == nil || slices.Equal(command, own.Command) {
		return false
	}
	p.add(c.path+"/lifecycle/preStop/exec/command", command)
	return true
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
