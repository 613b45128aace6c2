package service

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
)

const (
	a = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/a/1"
	b = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/b/2"
)

func annotated(groups, mode, delay string) *corev1.Service {
	return withAnnotations(annotation.TargetGroup, groups, annotation.Mode, mode, annotation.DrainDelay, delay)
}

func withAnnotations(keysAndValues ...string) *corev1.Service {
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	for i := 0; i < len(keysAndValues); i += 2 {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, keysAndValues[i], keysAndValues[i+1])
	}
	return svc
}

func TestLeftoverOptionsDoNotKeepAServiceBound(t *testing.T) {
	got, err := Bindings(withAnnotations(annotation.Mode, "nonsense", "hawser.dev/ownrship", "Shared"))
	if got != nil || err != nil {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestAnnotationsAsPeopleWriteThem(t *testing.T) {
	clean, err := Bindings(annotated("http="+a+",443="+b, "NodePort", "30s"))
	if err != nil || len(clean) != 2 {
		t.Fatal(clean, err)
	}
	// Users' gates and ledgers have these names, so they can never change.
	if clean[0].Name != "web-e8316b42" || clean[1].Spec.Service.Port.IntVal != 443 {
		t.Errorf("got %s and %+v", clean[0].Name, clean[1].Spec)
	}
	for _, messy := range []*corev1.Service{
		annotated("\ufeffhttp="+a+"\r\n443="+b+"\r\n", "nodeport\r\n", "30"),
		annotated(" HTTP = "+a+" ,\n\n \"0443\"='"+b+"',", " \"NODEPORT\" ", "'30S'"),
		annotated("http="+a+",443="+b+",http="+a, "\ufeffNodePort", "0.5m"),
		withAnnotations("Hawser.dev/Target-Group", "http="+a+",443="+b, "hawser.dev/MODE", "NodePort",
			"hawser.dev/drainDelay", "30s", "hawser.dev/drain_delay", " 30s"),
	} {
		got, err := Bindings(messy)
		if diff := cmp.Diff(clean, got); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", messy.Annotations, err, diff)
		}
	}
}

func TestBadAnnotationsNameThePlaceAndTheCause(t *testing.T) {
	for _, c := range []struct {
		svc    *corev1.Service
		usable int
		hint   string
	}{
		{annotated("http="+a+",443", "Auto", "1s"), 1, `entry 2: "443" is not an ARN`},
		{annotated("70000="+a, "Auto", "1s"), 0, "between 1 and 65535"},
		{annotated("="+a, "Auto", "1s"), 0, "write <port>=<ARN>"},
		{annotated(a+" "+b, "Auto", "1s"), 0, "entry 1"},
		{annotated(" , ", "Auto", "1s"), 0, "is empty"},
		{annotated(strings.Repeat(a+",", 101), "Auto", "1s"), 0, "more than 100"},
		{annotated(a, "Pods", "1s"), 0, "one of Auto, Pod, Host, NodePort"},
		{annotated(a, "Auto", "-1s"), 0, "from 0s to 1h"},
		{withAnnotations(annotation.TargetGroup, a, "hawser.dev/targetGroup", b), 0,
			"the same key, with different values"},
		{withAnnotations(annotation.DeletionPolicy, "Retian"), 0, "one of Deregister, Retain"},
		{withAnnotations("hawser.dev/deletion-polcy", "Retain"), 0, "write hawser.dev/deletion-policy"},
		{withAnnotations("hawser.dev/target-groups", a), 0, "write hawser.dev/target-group, or remove it"},
		{withAnnotations(annotation.TargetGroup, a, "stg.monder.cc/traget-group", b), 1,
			"write stg.monder.cc/target-group"},
	} {
		if got, err := Bindings(c.svc); len(got) != c.usable || err == nil || !strings.Contains(err.Error(), c.hint) {
			t.Errorf("%.200q: %d bindings and %v; want %d and %q", c.svc.Annotations, len(got), err, c.usable, c.hint)
		}
	}
}

func TestKeysWithoutTheirHyphensAreReadAndNotWarnedOf(t *testing.T) {
	svc := withAnnotations("hawser.dev/targetgroup", a, "hawser.dev/minserving", "0")
	got, err := Bindings(svc)
	if err != nil || len(got) != 1 || got[0].Spec.MinServing.String() != "0" {
		t.Errorf("got %v and %v", got, err)
	}
	if unknown := source.Unknown(source.Service, svc.Annotations); len(unknown) > 0 {
		t.Errorf("unknown: %v", unknown)
	}
}

func TestMinServing(t *testing.T) {
	for value, want := range map[string]string{
		"2": "2", " 0\r\n": "0", `"25 %"`: "25%", "100%": "100%", "101%": "", "-1": "", "half": "", "0.5": "", "": "",
	} {
		var spec v1beta1.TargetBindingSpec
		err := source.ApplyOptions(map[string]string{annotation.MinServing: value}, &spec)
		switch {
		case want == "" && (err == nil || !strings.Contains(err.Error(), "a count such as 2")):
			t.Errorf("%q: want an error that names the fix, got %v", value, err)
		case want != "" && (err != nil || spec.MinServing.String() != want):
			t.Errorf("%q: got %v, %v", value, spec.MinServing, err)
		}
	}
}

func FuzzBindings(f *testing.F) {
	f.Add("http="+a+"\n80="+b, "Pod", "30s")
	f.Add("+80="+a, "auto", "4294967295")
	f.Fuzz(func(t *testing.T, groups, mode, delay string) {
		bindings, err := Bindings(annotated(groups, mode, delay))
		// No bindings and no error would mean "deregister everything".
		if len(bindings) == 0 && err == nil {
			t.Fatal("an annotation was read as no annotation")
		}
		for _, b := range bindings {
			_, bad := cloud.ParseGroupARN(b.Spec.AWS.TargetGroupARN)
			if d := b.Spec.Drain.Delay.Duration; bad != nil || d < 0 || d > source.MaxDrainDelay ||
				len(validation.IsDNS1123Label(b.Name)) > 0 {
				t.Errorf("unusable: %+v", b)
			}
		}
	})
}

func TestOnlyAnAnnotationThatCanBeReadDropsAPool(t *testing.T) {
	const group = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/%s/0123456789abcdef"
	old, next := fmt.Sprintf(group, "old"), fmt.Sprintf(group, "next")
	svc := &corev1.Service{}
	svc.Name, svc.Annotations = "web", map[string]string{annotation.TargetGroup: old}
	generated, _ := Bindings(svc)
	for value, want := range map[string]bool{old: false, "admin=" + old: false, "arn": false, next: true} {
		svc.Annotations[annotation.TargetGroup] = value
		if got := DropsPool(svc, generated[0]); got != want {
			t.Errorf("%s: got %t", value, got)
		}
		if DropsPool(svc, &v1beta1.TargetBinding{Spec: generated[0].Spec}) {
			t.Errorf("%s drops the pool of a hand-written binding", value)
		}
	}
}
