package webhook

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/rollout"
)

// behindNLB asks for a sleep of 180 s.
func behindNLB() []rollout.Binding {
	return binding(func(*v1beta1.TargetBinding, *corev1.ServicePort) {})
}

func execHook(command ...string) *corev1.Lifecycle {
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}}
}

func TestAHookThatIsASleepOrAScriptBeginsWithTheWholeSleep(t *testing.T) {
	const inFront = "sleep 180 || true; "
	for own, want := range map[string]string{
		"sleep|5":                           "sleep|180",
		"/bin/sleep|5s":                     "/bin/sleep|180",
		"sh|-c|sleep 5":                     "sh|-c|sleep 180",
		"/bin/bash|-c|/bin/sleep 5 && quit": "/bin/bash|-c|/bin/sleep 180 && quit",
		"sh|-c|\nsleep 5\nquit":             "sh|-c|\nsleep 180\nquit",
		"sh|-c|sleep 200; quit":             "sh|-c|sleep 200; quit",
		"sleep|2m":                          "sleep|180",
		"sleep|2.5":                         "sleep|180",
		"sleep|3m":                          "sleep|3m",
		"bash|-ec|sleep 5; quit":            "bash|-ec|sleep 180; quit",
		"bash|-e|-o|pipefail|-c|sleep 5":    "bash|-e|-o|pipefail|-c|sleep 180",
		"sh|-c|quit":                        "sh|-c|" + inFront + "quit",
		"sh|-c|quit; sleep 5":               "sh|-c|" + inFront + "quit; sleep 5",
		"sh|-c|quit; sleep 200":             "sh|-c|" + inFront + "quit; sleep 200",
		"sh|-c|sleep 5 & quit":              "sh|-c|" + inFront + "sleep 5 & quit",
		"sh|-c|sleep $DELAY":                "sh|-c|" + inFront + "sleep $DELAY",
		"sh|/stop.sh|-c|quit":               "",
		"sh|-c":                             "",
		"python|-c|sleep 5":                 "",
		"/wait-shutdown":                    "",
	} {
		pod, warnings := admit(t, newPod(execHook(strings.Split(own, "|")...)), behindNLB(), false)
		got := strings.Join(pod.Spec.Containers[0].Lifecycle.PreStop.Exec.Command, "|")
		grace := pod.Spec.TerminationGracePeriodSeconds
		leftAlone := got == own && grace == nil && strings.Contains(warnings, "container web has its own preStop hook")
		protected := got == want && grace != nil && *grace == 210 && warnings == ""
		if want == "" && !leftAlone || want != "" && !protected {
			t.Errorf("%q became %q, with the warnings %q", own, got, warnings)
		}
		if again, _ := admit(t, pod.DeepCopy(), behindNLB(), false); !reflect.DeepEqual(again, pod) {
			t.Errorf("%q changed in a second call: %+v", own, again.Spec)
		}
	}
}

func TestWithoutANativeSleepAContainerRunsTheProgram(t *testing.T) {
	pod, warnings := admit(t, newPod(nil), behindNLB(), false)
	hook := pod.Spec.Containers[0].Lifecycle.PreStop
	if hook.Sleep != nil || strings.Join(hook.Exec.Command, " ") != "sleep 180" ||
		!strings.Contains(warnings, "has no preStop sleep") {
		t.Errorf("%+v: %s", pod.Spec, warnings)
	}
}

func TestASecondCallChangesOnlyWhatAnotherWebhookAdded(t *testing.T) {
	pod := newPod(nil)
	pod.Spec.InitContainers = []corev1.Container{{Name: "migrate"}}
	pod, _ = admit(t, pod, behindNLB(), true)
	sidecar := corev1.Container{Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}
	pod.Spec.InitContainers = append(pod.Spec.InitContainers, sidecar)

	want := pod.DeepCopy()
	want.Spec.InitContainers[1].Lifecycle = pod.Spec.Containers[0].Lifecycle
	for range 2 {
		pod, _ = admit(t, pod, behindNLB(), true)
		if !reflect.DeepEqual(pod, want) || pod.Spec.InitContainers[0].Lifecycle != nil {
			t.Fatalf("got %+v\nwant %+v", pod, want)
		}
	}
}

func TestACopiedAnnotationLeavesRoomForTheSleep(t *testing.T) {
	for _, value := range []string{"180", "9999", "-5", "x"} {
		pod := newPod(nil)
		pod.Annotations = map[string]string{annotation.AddedGrace: value}
		pod, _ = admit(t, pod, behindNLB(), true)
		if grace := *pod.Spec.TerminationGracePeriodSeconds; grace <= 180 || grace > 210 {
			t.Errorf("%s: the grace period is %d", value, grace)
		}
	}
}

func TestARestartWaitsNoLongerThanItWouldHave(t *testing.T) {
	pod := newPod(nil)
	pod.Spec.Containers = []corev1.Container{
		{Name: "plain", LivenessProbe: &corev1.Probe{}, ReadinessProbe: &corev1.Probe{}},
		{Name: "short", LivenessProbe: &corev1.Probe{}, Lifecycle: execHook("sleep", "5")},
		{Name: "opaque", LivenessProbe: &corev1.Probe{}, Lifecycle: execHook("quit")},
		{Name: "chosen", LivenessProbe: &corev1.Probe{TerminationGracePeriodSeconds: new(int64(7))}},
	}
	pod, _ = admit(t, pod, behindNLB(), true)
	var got []int64
	for _, c := range pod.Spec.Containers {
		got = append(got, *c.LivenessProbe.TerminationGracePeriodSeconds)
	}
	if !slices.Equal(got, []int64{1, 5, 30, 7}) {
		t.Errorf("the probes' grace periods are %v", got)
	}
	if pod.Spec.Containers[0].ReadinessProbe.TerminationGracePeriodSeconds != nil {
		t.Error("the API server refuses a grace period on a readiness probe")
	}
}

type unreadable struct{ client.Reader }

func (unreadable) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return errors.New("the cache is not started")
}

func TestOnlyARequiredNamespaceRefusesAPodThatCannotBeProtected(t *testing.T) {
	h := &Handler{Cache: unreadable{}, Served: func(string, source.Kind) bool { return true }}
	var req admission.Request
	req.Operation, req.Kind.Kind, req.Object.Raw = admissionv1.Create, "Pod", []byte("{}")
	if response := h.Handle(t.Context(), req); !response.Allowed || len(response.Warnings) != 1 {
		t.Errorf("enabled: %+v", response)
	}
	if response := h.HandleRequired(t.Context(), req); response.Allowed {
		t.Errorf("required: %+v", response)
	}
}
