package inspect

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/cloud"
)

// explained returns a line for each finding and path, as "level subject: reason => fix".
func explained(t *testing.T, w *world, kind schema.GroupVersionKind, name string) string {
	t.Helper()
	e, err := w.Explain(t.Context(), kind, client.ObjectKey{Namespace: "shop", Name: name})
	if err != nil {
		return "error: " + err.Error()
	}
	var out strings.Builder
	for _, b := range e.Bindings {
		fmt.Fprintf(&out, "binding %s\n", b.Name)
		e.Findings = append(e.Findings, b.Findings...)
		for _, p := range b.Paths {
			subject := strings.Join(strings.Fields(p.Pod+" "+p.Node+" "+p.Target), " ")
			e.Findings = append(e.Findings, Finding{p.Level, subject, p.Reason, p.Fix})
		}
	}
	return out.String() + linesOf(e.Findings)
}

func linesOf(found []Finding) string {
	var out strings.Builder
	for _, f := range found {
		fmt.Fprintf(&out, "%s %s: %s => %s\n", f.Level, f.Subject, f.Message, f.Fix)
	}
	return out.String()
}

// wantLine fails unless one line has all the parts, in order.
func wantLine(t *testing.T, text string, parts ...string) {
	t.Helper()
	for line := range strings.Lines(text) {
		found := true
		for _, part := range parts {
			var has bool
			_, line, has = strings.Cut(line, part)
			found = found && has
		}
		if found {
			return
		}
	}
	t.Errorf("no line has %q in:\n%s", parts, text)
}

// shop is one ready pod on one node, behind a bound Service.
type shop struct {
	namespace *corev1.Namespace
	node      *corev1.Node
	pod       *corev1.Pod
	service   *corev1.Service
	binding   *v1beta1.TargetBinding
	ledger    *v1beta1.TargetLedger
	slicePort int32
}

var webLabels = map[string]string{"app": "web"}

func newShop() *shop {
	s := &shop{
		namespace: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}},
		node:      &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", Labels: map[string]string{}}},
		pod:       &corev1.Pod{ObjectMeta: inShop("web-1")},
		service:   newService(nil),
		binding:   newBinding("web", isReady),
		ledger:    newLedger(ownNamespace, thisCluster, "10.0.0.1"),
		slicePort: 80,
	}
	s.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	s.node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.9.1"}}
	s.pod.Labels, s.pod.Spec.NodeName = webLabels, "n1"
	s.pod.Spec.Containers = []corev1.Container{{Name: "app", Ports: []corev1.ContainerPort{{ContainerPort: 80}}}}
	s.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}}
	s.service.Spec.Selector = webLabels
	s.service.Spec.Ports[0].TargetPort, s.service.Spec.Ports[0].NodePort = intstr.FromInt32(80), 30080
	return s
}

func (s *shop) world(t *testing.T, more ...client.Object) *world {
	slice := newEndpoint("10.0.0.1")
	slice.Ports[0].Port = &s.slicePort
	slice.Endpoints[0].NodeName = new("n1")
	slice.Endpoints[0].TargetRef = &corev1.ObjectReference{Kind: "Pod", Namespace: "shop", Name: "web-1"}
	w := newWorld(t, append(more, s.namespace, s.node, s.pod, s.service, s.binding, s.ledger, slice)...)
	w.pool.add("10.0.0.1", cloud.Healthy)
	return w
}

func (s *shop) report(target, reason, message string) {
	s.binding.Status.Problems = []v1beta1.Problem{{Target: target, Reason: reason, Message: message}}
}

func TestExplainGivesAFixForEachProblem(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*shop)
		want    []string
	}{
		"NodeExcluded": {func(s *shop) {
			s.binding.Spec.Mode = v1beta1.ModeNodePort
			s.node.Labels["node-role.kubernetes.io/master"] = ""
		}, []string{"failure n1", "node-role.kubernetes.io/master", "=> remove that label"}},
		"NodeExcluded in Host mode": {func(s *shop) {
			s.binding.Spec.Mode, s.pod.Spec.HostNetwork = v1beta1.ModeHost, true
			s.node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeOutOfService}}
		}, []string{"failure web-1", "a taint", "=> remove the label or the taint"}},
		"NoNodeSelected": {func(s *shop) {
			s.binding.Spec.Mode = v1beta1.ModeNodePort
			s.binding.Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"no": "where"}}
		}, []string{"failure nodeSelector", "no=where", "=> correct nodeSelector"}},
		"NoTargetPort": {func(s *shop) {
			s.service.Spec.Ports[0].TargetPort, s.slicePort = intstr.FromString("htpt"), 0
		}, []string{"failure web-1", "htpt", "=> ", "name"}},
		"UndeclaredPort": {func(s *shop) {
			s.service.Spec.Ports[0].TargetPort, s.slicePort = intstr.FromInt32(81), 81
		}, []string{"web-1", "=> ", "correct the Service's targetPort"}},
		"AdoptionRefused": {func(s *shop) {
			s.report("10.0.0.1:80", "AdoptionRefused", "it stays its owner's; allow it with adopt: true")
		}, []string{"failure web-1", "its owner's => allow it with adopt: true"}},
		"ZoneOutdated": {func(s *shop) {
			s.report("10.0.0.1:80", "ZoneOutdated", "it still has the zone all")
		}, []string{"warning web-1", "the zone all => ", "minServing"}},
		"PortKept": {func(s *shop) {
			s.service.Spec.Ports = append(s.service.Spec.Ports, corev1.ServicePort{Name: "metrics", Port: 9090})
			s.ledger.Spec.Bindings[0].Service = v1beta1.LedgerService{Name: "web", Port: 80}
		}, []string{"warning service/web", "keeps port 80", "=> name one of: 80, metrics"}},
		"a held target": {func(s *shop) {
			s.service.Spec.Selector, s.slicePort = map[string]string{"app": "wbe"}, 0
			s.report("10.0.0.1:80", "Replaced", "Replaced: the selector has changed")
		}, []string{"warning 10.0.0.1:80", "but held. Replaced", "=> if the change was a mistake, undo it"}},
		"a held target that the status has no room for": {func(s *shop) {
			s.service.Spec.Selector, s.slicePort = map[string]string{"app": "wbe"}, 0
			s.binding.Status.Targets.Held = 11
		}, []string{"warning 10.0.0.1:80", "but held. Replaced", "Nothing takes its place", "=> if the change was"}},
		"a held target of a suspended binding": {func(s *shop) {
			s.service.Spec.Selector, s.slicePort = map[string]string{"app": "wbe"}, 0
			s.binding.Spec.Suspend = true
		}, []string{"warning 10.0.0.1:80", "is suspended", "=> set spec.suspend to false"}},
		"a held target whose pod was relabelled": {func(s *shop) {
			s.report("10.0.0.7:80", "Retired", plan.Decision{Fact: resolve.LabelChanged, Hold: plan.ForFloor}.String())
		}, []string{"warning 10.0.0.7:80", "=> if the change was a mistake, restore the labels"}},
		"a held machine": {func(s *shop) {
			s.report("10.0.0.7:80", "Retired", plan.Decision{Fact: resolve.NotOurs, Hold: plan.ForFloor}.String())
		}, []string{"warning 10.0.0.7:80", "=> add targets of this cluster"}},
		"a held target whose successors are healthy": {func(s *shop) {
			held := plan.Decision{Fact: resolve.SelectorChanged, Hold: plan.ForFloor, Switched: true}
			s.report("10.0.0.7:80", "Replaced", held.String())
		}, []string{"warning 10.0.0.7:80", "=> wait, add targets, or lower minServing"}},
		"a held target that the caller cannot see": {func(s *shop) {
			s.report("10.0.0.7:80", "Silent", "Silent: its node has stopped reporting")
		}, []string{"warning 10.0.0.7:80", "but held. Silent", "=> ", "kubectl get nodes"}},
		"a namespace that has opted out": {func(s *shop) {
			s.namespace.Labels = map[string]string{annotation.Rollouts: annotation.RolloutsDisabled}
		}, []string{"warning rollouts: 1 pod lacks", "web-1 => kubectl label", "hawser.dev/rollouts-"}},
		"a pod from before the binding": {func(*shop) {}, []string{"warning rollouts: 1 pod lacks", "web-1 => replace them"}},
		"DrainTooShort": {func(s *shop) {
			hook := &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 1}}
			s.pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: hook}
		}, []string{"warning pod/web-1", "container app", "=> begin its preStop hook with a sleep"}},
		"InvalidAnnotation": {func(s *shop) {
			s.service.Annotations = map[string]string{annotation.TargetGroup: groupARN, annotation.Mode: "Pdo"}
		}, []string{"failure Service shop/web", "write one of", "=> ", "kubectl -n shop edit service web"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop()
			c.arrange(s)
			wantLine(t, explained(t, s.world(t), source.Service.GVK(), "web"), c.want...)
		})
	}
	for _, cause := range resolve.Causes {
		if holdFixes[cause] == "" {
			t.Errorf("a target that is held as %s gets no fix", cause)
		}
	}
}

func TestExplainGoesByTheStatusOnlyIfItCannotRunTheEngine(t *testing.T) {
	s := newShop()
	s.service.Spec.Selector, s.slicePort = map[string]string{"app": "wbe"}, 0
	s.report("10.0.0.1:80", "Silent", "Silent: its node has stopped reporting")
	w := s.world(t)
	got := explained(t, w, source.Service.GVK(), "web")
	wantLine(t, got, "warning 10.0.0.1:80", "but held. Replaced")
	if strings.Contains(got, "Silent") || w.pool.writes > 0 {
		t.Errorf("after %d writes, it repeats an outdated status:\n%s", w.pool.writes, got)
	}

	w.listErr = func(list client.ObjectList) error {
		if _, isLedgers := list.(*v1beta1.TargetLedgerList); isLedgers {
			return errForbidden
		}
		return nil
	}
	wantLine(t, explained(t, w, source.Service.GVK(), "web"), "warning 10.0.0.1:80", "but held. Silent")
}

func TestExplainFollowsOnlyAWorkloadsOwnPods(t *testing.T) {
	s := newShop()
	s.pod.Labels = map[string]string{"app": "web", "track": "stable"}
	canary := s.pod.DeepCopy()
	canary.Name, canary.Labels["track"] = "web-canary", "canary"
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: s.pod.Labels}}
	selector := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: "track", Operator: metav1.LabelSelectorOpIn, Values: []string{"stable"}},
	}}
	cron := &batchv1.CronJob{ObjectMeta: inShop("web")}
	cron.Spec.JobTemplate.Spec.Template = template
	idle := &appsv1.Deployment{ObjectMeta: inShop("idle")}
	idle.Spec.Template.Labels = map[string]string{"app": "web", "track": "idle"}
	w := s.world(t, canary, cron, idle, &corev1.ConfigMap{ObjectMeta: inShop("web")},
		&appsv1.StatefulSet{ObjectMeta: inShop("web"), Spec: appsv1.StatefulSetSpec{Selector: selector}},
		&corev1.ReplicationController{
			ObjectMeta: inShop("web"),
			Spec:       corev1.ReplicationControllerSpec{Selector: s.pod.Labels, Template: &template},
		})

	apps, core := appsv1.SchemeGroupVersion, corev1.SchemeGroupVersion
	for _, kind := range []schema.GroupVersionKind{
		apps.WithKind("StatefulSet"), batchv1.SchemeGroupVersion.WithKind("CronJob"),
		core.WithKind("ReplicationController"),
	} {
		got := explained(t, w, kind, "web")
		wantLine(t, got, "ok web-1 n1 10.0.0.1:80")
		if strings.Contains(got, "canary") {
			t.Errorf("a %s shows another workload's pod:\n%s", kind.Kind, got)
		}
	}
	scaledDown := explained(t, w, apps.WithKind("Deployment"), "idle")
	wantLine(t, scaledDown, "binding web")
	wantLine(t, scaledDown, "it has none => scale it up")
	wantLine(t, explained(t, w, apps.WithKind("Deployment"), "wbe"), "error: there is no deployment wbe")
	wantLine(t, explained(t, w, core.WithKind("ConfigMap"), "web"), "error: ConfigMap web selects no pods")
}

func newTargetGroupBinding(name string, annotations map[string]string) *tgb.TargetGroupBinding {
	t := &tgb.TargetGroupBinding{ObjectMeta: inShop(name)}
	t.Annotations = annotations
	t.Spec.TargetGroupARN, t.Spec.ServiceRef.Name, t.Spec.ServiceRef.Port = groupARN, "web", intstr.FromInt32(80)
	return t
}

func TestExplainTakesATargetGroupBinding(t *testing.T) {
	broken := newTargetGroupBinding("broken", map[string]string{annotation.MinServing: "half"})
	w := newShop().world(t, newTargetGroupBinding("theirs", nil), broken)
	kind := source.TargetGroupBinding.GVK()
	wantLine(t, explained(t, w, kind, "theirs"), "does not serve TargetGroupBindings => ", "--target-group-bindings")

	w.Features = append(w.Features, access.TargetGroupBindings)
	wantLine(t, explained(t, w, kind, "theirs"), "binding theirs-")
	wantLine(t, explained(t, w, kind, "broken"), `"half"`, "edit targetgroupbinding broken")
	wantLine(t, explained(t, w, source.Service.GVK(), "web"), `"half"`, "edit targetgroupbinding broken")
}

func TestExplainTakesAnIngress(t *testing.T) {
	ours := newIngress("ours", "terraform")
	ours.SetAnnotations(map[string]string{annotation.IngressClass: "terraform", annotation.IngressRedirect: "maybe"})
	w := newShop().world(t, ours, newIngress("new", "terraform"), newIngress("theirs", "nginx"))
	kind := source.Ingress.GVK()
	wantLine(t, explained(t, w, kind, "ours"), "failure Ingress shop/ours", "maybe", "edit ingress ours")
	wantLine(t, explained(t, w, kind, "new"), "has no binding => ", "describe ingress new")
	wantLine(t, explained(t, w, kind, "theirs"), "its class", "ingressClassName")
	wantLine(t, explained(t, w, kind, "none"), "error: there is no ingress none")
}

func TestAPlanSaysWhatItDidNotLookAt(t *testing.T) {
	generated := newTargetGroupBinding("generated", nil)
	generated.Labels = map[string]string{"ingress.k8s.aws/stack": "shop"}
	w := newWorld(t, generated, newTargetGroupBinding("web", nil),
		newIngress("ours", "terraform"), newIngress("theirs", "nginx"))
	all := linesOf(w.notPlanned(t.Context(), ""))
	wantLine(t, all, "not looked at: 1 TargetGroupBinding => pass --target-group-bindings")
	wantLine(t, all, "1 TargetGroupBinding that the AWS Load Balancer Controller made")
	wantLine(t, all, "for 1 Ingress;")

	w.Watched = []string{"blog", "wiki"}
	for namespace, want := range map[string]string{"": "other than blog, wiki", "blog": "blog does not bind"} {
		found := w.notPlanned(t.Context(), namespace)
		wantLine(t, linesOf(found), want)
		if len(found) != 1 {
			t.Errorf("it counts what is in other namespaces: %+v", found)
		}
	}
	w.Watched = nil
	w.listErr = func(client.ObjectList) error { return errForbidden }
	wantLine(t, linesOf(w.notPlanned(t.Context(), "")), "TargetGroupBindings, which cannot be listed")
}
