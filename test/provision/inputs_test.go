package provision

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

func (w *world) staysQuiet() {
	w.Helper()
	plans, state := w.Runs("plan"), fmt.Sprint(w.States())
	sandbox.Consistently(w.T, 3*time.Second, func() error {
		return cmp.Or(scene.Equal("plans", w.Runs("plan"), plans),
			scene.Equal("the states are the same", fmt.Sprint(w.States()) == state, true))
	})
}

func TestEachInputStartsARunAndNothingElseDoes(t *testing.T) {
	w := newWorld(t)
	w.Env = []string{"KUBECONFIG=" + cluster.Kubeconfig, "TF_CLI_ARGS=-bogus", "OTHER_CLOUD_REGION=north"}
	const hostile = `${file("/x")}%{if}\`
	w.Ingress("web", map[string]string{"vars.hawser.dev/note": hostile}, "foo.com Prefix /a one",
		"foo.com Prefix /b later", "tls tls")
	w.Start()
	w.Event("web", "InvalidBackend", "Service later does not exist")
	w.Must(scene.Equal("the address", w.Address("web"), "192.0.2.1"))
	w.sees(`["foo.com/a http_one_80"]`, fmt.Sprintf("%q", hostile))
	environment := w.read("environment")
	if strings.Contains(environment, "KUBE") || !strings.Contains(environment, "OTHER_CLOUD_REGION=north") {
		t.Errorf("the run should get other clouds' variables and none for Kubernetes:\n%s", environment)
	}

	w.Services("later")
	w.sees("foo.com/b http_later_80")
	chain := w.Certificate("tls", "foo.com", certs.ECDSASEC1)
	w.sees(fmt.Sprintf("%x", sha256.Sum256(chain.Leaf)))
	w.ConfigMap(w.Home, "module", map[string]string{"main.tf": module + "# a new line\n"})
	w.Logged("+# a new line", 1)
	w.Logged("run finished", 4)

	w.Restart()
	w.Annotate("web", map[string]any{"example.com/note": "x"})
	w.Secret(w.Namespace, "other", nil)
	w.staysQuiet()
	w.Must(scene.Equal("plans since the restart", w.Runs("plan"), 0))

	w.ConfigMap(w.Home, "module", map[string]string{"main.tf": "resource {"})
	w.Event("web", "InvalidTemplate", "main.tf:1")
	w.Delete("web")
	w.Gone("web")
	w.Clean()
	w.Hides(string(chain.Key))
}

// The default class is the whole cluster's, so this test runs alone.
func TestClasses(t *testing.T) {
	w := newSerialWorld(t)
	w.Config = strings.ReplaceAll(w.Config, "template: module, ", "")
	w.Put(
		&networkingv1.Ingress{
			ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "web"},
			Spec:       scene.Spec("default one"),
		},
	)
	w.Ingress("theirs", nil, "class nginx", "default one")
	class := &networkingv1.IngressClass{
		ObjectMeta: metav1.ObjectMeta{
			Name:        w.Namespace,
			Annotations: map[string]string{networkingv1.AnnotationIsDefaultIngressClass: "true"},
		},
		Spec: networkingv1.IngressClassSpec{
			Controller: "hawser.dev/ingress",
			Parameters: &networkingv1.IngressClassParametersReference{
				Kind: "ConfigMap", Name: "module", Scope: new("Namespace"), Namespace: &w.Home},
		},
	}
	w.Start()
	w.Put(class)
	address := w.Address("web")

	w.Must(cluster.Client.Delete(t.Context(), class))
	w.Event("web", "PlanHeld", "keeps serving")
	w.staysQuiet()
	w.Must(
		scene.Equal("what is left",
			[]any{w.Published("web"), len(w.States()), w.Published("theirs"), w.Get("theirs").Finalizers},
			[]any{address, 1, "", "[]"}),
	)
	w.Approve("web", "keeps serving")
	w.Clean()
	w.Eventually(func() error {
		return scene.Equal("the Ingress", []any{w.Published("web"), w.Get("web").Finalizers}, []any{"", "[]"})
	})
}

func TestAnIngressWithIngressTerraformsStateGetsNoRun(t *testing.T) {
	w := newWorld(t)
	w.Ingress("web", nil, "default one")
	w.Secret(w.Namespace, "lb-tf-state-a"+strings.ReplaceAll(string(w.Get("web").UID), "-", ""), nil)
	w.Start()
	w.Event("web", "ImportNeeded", "hawser import ingress-terraform")
	w.staysQuiet()
	w.Must(
		scene.Equal("plans, states and finalizers",
			[]int{w.Runs("plan"), len(w.States()), len(w.Get("web").Finalizers)}, "[0 0 0]"),
	)
}

func TestAGroupOutlivesItsOldestAndStaysPrivate(t *testing.T) {
	w := newWorld(t)
	w.Ingress("a", map[string]string{"hawser.dev/group": "g", scene.Legacy + "internal": "true"}, "a.com Prefix / one")
	w.Ingress("b", map[string]string{"hawser.dev/group": "g", "hawser.dev/grup": "x"}, "a.com Prefix / two",
		"b.com Prefix / two")
	w.Start()
	w.Event("b", "Conflict", "the older Ingress a")
	w.Event("b", "UnknownAnnotation", "the nearest known one is hawser.dev/group")
	w.sees(`["a.com/ http_one_80","b.com/ http_two_80"]`)
	address := w.Address("b")

	w.Delete("a")
	w.Gone("a")
	w.sees(`["a.com/ http_two_80","b.com/ http_two_80"]`, `"internal":true`)
	w.Must(
		scene.Equal("the address, builds and states", []any{w.Published("b"), w.builds(), len(w.States())},
			[]any{address, 1, 1}),
	)
}

func TestTemplatesOfTenants(t *testing.T) {
	w := newWorld(t)
	harmless := `
resource "terraform_data" "lb" { input = "{{ .Extra.note }}" }
output "lb_hostname" { value = "${sha1(terraform_data.lb.output)}.example" }`
	const hostile = `"} ${file("/x")} %{ \`
	w.ConfigMap(w.Namespace, "own", map[string]string{"template": harmless})
	w.ConfigMap(w.Namespace, "sly", map[string]string{"main.tf": module})
	w.Ingress("web", map[string]string{scene.Legacy + "template": "own", "vars.hawser.dev/note": hostile},
		"default one")
	w.Ingress("sly", map[string]string{scene.Legacy + "template": "sly"}, "default one")
	w.Start()
	w.Event("web", "InvalidTemplate", "--template-namespaces")
	w.Must(scene.Equal("plans", w.Runs("plan"), 0))

	w.Args = []string{"--template-namespaces=" + w.Namespace}
	w.Restart()
	w.Must(scene.Equal("the address", w.Address("web"), fmt.Sprintf("%x.example", sha1.Sum([]byte(hostile)))))
	w.Event("sly", "InvalidTemplate", "a provisioner block is not allowed")
	w.Must(scene.Equal("builds", w.builds(), 0))
}

// The nodes are the whole cluster's, so this test runs alone.
func TestATemplateWithoutPoolsFollowsTheNodesButNeverLosesThemAll(t *testing.T) {
	w := newSerialWorld(t)
	w.ConfigMap(w.Home, "module", map[string]string{"template": `output "lb_hostname" {
  value = "none{{ range (index .Pools 0).Members }}.{{ .Name }}{{ end }}"
}`})
	w.Ingress("web", nil, "default one")
	w.Start()
	before := w.Address("web")
	kubelet, err := cluster.StartKubelet(t.Context(), sandbox.KubeletOptions{})
	w.Must(err)
	_, err = kubelet.AddNode(t.Context(), sandbox.Node{Name: "first"})
	w.Must(err)
	after := w.Address("web", before)
	if !strings.HasPrefix(after, "none.m") {
		t.Errorf("the members went from %s to %s", before, after)
	}

	plans := w.Runs("plan")
	w.Must(kubelet.RemoveNode(t.Context(), "first"))
	w.Event("web", "NoNodes", "would remove every member")
	w.Must(scene.Equal("the members and plans", []any{w.Published("web"), w.Runs("plan")}, []any{after, plans}))
}

func TestADryRunWritesNothing(t *testing.T) {
	w := newWorld(t)
	w.Args = []string{"--dry-run"}
	w.Ingress("web", nil, "default absent")
	before := w.Get("web").ResourceVersion
	w.Start()
	w.Logged("2 to add", 1)
	w.staysQuiet()
	w.Must(
		scene.Equal("builds, states, events and the Ingress",
			[]any{w.builds(), len(w.States()), len(w.Events()), w.Get("web").ResourceVersion}, []any{0, 0, 0, before}),
	)
}

func TestAMistypedClassInAGroupKeepsNoPathOpenAndCutsNoneOff(t *testing.T) {
	w := newWorld(t)
	inGroup := map[string]string{"hawser.dev/group": "site"}
	w.Ingress("a", inGroup, "a.test Prefix / one")
	w.Ingress("b", inGroup, "b.test Prefix / two")
	w.Start()
	w.Address("b")
	w.Annotate("b", map[string]any{"kubernetes.io/ingress.class": "terrafrom"})
	w.Event("a", "ClassMissing", "terrafrom")
	w.Annotate("a", map[string]any{"nginx.ingress.kubernetes.io/auth-type": "basic"})
	w.sees("a.test/ unavailable", "b.test/ http_two_80")
}
