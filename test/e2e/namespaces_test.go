package e2e

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/test/chart"
	"hawser.dev/hawser/test/elbsim"
)

// neighbour returns a world in another namespace of the same cluster and cloud. The namespace is not created.
func (w *world) neighbour() *world {
	return &world{site: w.site, t: w.t, ns: w.ns + "-b", sim: w.sim}
}

func (w *world) namespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.ns}}
}

// installWith applies the chart's RBAC for both namespaces, and returns the flag that lists them.
func (w *world) installWith(other *world) string {
	w.t.Helper()
	account, err := chart.Account(w.t.Context(), w.Cluster, w.ns, chart.Values{
		"namespaces": []string{w.ns, other.ns}, "webhook": chart.Values{"enabled": false},
	})
	must(w.t, err)
	w.kubeconfig = account.Kubeconfig
	return "--namespaces=" + other.ns
}

// revoke takes away Hawser's Role in the other namespace.
func (w *world) revoke(other *world) {
	w.t.Helper()
	w.remove(&rbacv1.RoleBinding{ObjectMeta: other.meta(w.ns + "-watched")})
}

func TestANamespaceWithoutItsRoleKeepsItsTargetsAndDelaysNoOther(t *testing.T) {
	a := newWorld(t)
	b := a.neighbour()
	a.create(b.namespace())
	both := a.installWith(b)
	group := a.sim.AddGroup(elbsim.GroupOptions{})
	_, sliceA := a.external("web", "10.0.2.1", "10.0.2.2", "10.0.2.3")
	_, sliceB := b.external("web", "10.0.3.1")
	a.bind("web", group.ARN)
	b.bind("web", group.ARN)
	a.start(both, a.allowing(a.ns, b.ns))
	a.expectTargets(group, at8080("10.0.2.1", "10.0.2.2", "10.0.2.3", "10.0.3.1")...)

	t.Log("the Role goes while Hawser runs")
	a.revoke(b)
	a.setEndpoints(sliceA, "10.0.2.1", "10.0.2.2")
	a.expectTargets(group, at8080("10.0.2.1", "10.0.2.2", "10.0.3.1")...)

	t.Log("and is still missing after a restart")
	must(t, a.hawser.Stop())
	a.start(both, a.allowing(a.ns, b.ns))
	a.expectLog("may not read the namespace", b.ns)
	a.setEndpoints(sliceA, "10.0.2.1")
	b.setEndpoints(sliceB, "10.0.3.1", "10.0.3.2")
	a.expectTargets(group, at8080("10.0.2.1", "10.0.3.1")...)

	t.Log("it is granted again")
	a.installWith(b)
	a.expectTargets(group, at8080("10.0.2.1", "10.0.3.1", "10.0.3.2")...)
	a.expectDeregistered(group, at8080("10.0.2.2", "10.0.2.3")...)
}

func TestADeletedNamespaceLosesItsTargetsAndIsServedWhenItReturns(t *testing.T) {
	a := newWorld(t)
	b := a.neighbour()
	a.create(b.namespace())
	both := a.installWith(b)
	group := a.sim.AddGroup(elbsim.GroupOptions{})
	group.Register(vm)
	b.external("web", "10.0.3.1")
	binding := b.bind("web", group.ARN)
	a.start(both, a.allowing(a.ns, b.ns))
	b.expectReady(binding)

	// Kubernetes deletes a namespace's objects in no fixed order. This is the order that hurts.
	a.revoke(b)
	a.remove(b.namespace())
	a.expectTargets(group, "10.0.0.5:80")
	a.expectLog("is being deleted", "finalizers")
	check := a.command("check", "--hawser-namespace="+a.ns, "--namespaces="+a.ns+","+b.ns)
	a.expectOutput(check, 1, "namespace "+b.ns+" is being deleted", `"finalizers":null`)
	b.eventually(func() error {
		if err := b.get(binding); err != nil || binding.DeletionTimestamp != nil {
			return err
		}
		return errors.New("Kubernetes has not deleted the binding yet")
	})
	b.expectOutput(b.command("status"), 0, "NamespaceTerminating")

	t.Log("a person removes the finalizer, and Hawser starts without the namespace")
	b.edit(binding, func() { binding.Finalizers = nil })
	must(t, a.hawser.Stop())
	a.expectGone(b.namespace())
	a.start(both, a.allowing(a.ns, b.ns))
	a.external("web", "10.0.2.1")
	a.bind("web", group.ARN)
	a.expectTargets(group, "10.0.0.5:80", "10.0.2.1:8080")

	t.Log("the namespace is made again")
	a.create(b.namespace())
	a.installWith(b)
	b.external("web", "10.0.3.2")
	b.expectReady(b.bind("web", group.ARN))
	a.expectTargets(group, "10.0.0.5:80", "10.0.2.1:8080", "10.0.3.2:8080")
}

func TestANamespaceThatWasDeletedWhileHawserWasDownLosesItsTargets(t *testing.T) {
	a := newWorld(t)
	b := a.neighbour()
	a.create(b.namespace())
	both := a.installWith(b)
	group, kept := a.sim.AddGroup(elbsim.GroupOptions{}), a.sim.AddGroup(elbsim.GroupOptions{})
	b.external("web", "10.0.3.1")
	a.start(both, a.allowing(a.ns, b.ns))
	b.expectReady(b.bind("web", group.ARN))
	b.expectReady(b.bind("web", kept.ARN, named("kept"), retained))
	must(t, a.hawser.Stop())

	a.revoke(b)
	a.remove(b.namespace())
	a.start(both, a.allowing(a.ns, b.ns))
	a.expectTargets(group)
	a.expectSteady(kept, "10.0.3.1:8080")
}

func TestANamespaceThatHangsBlocksNoPoolThatItShares(t *testing.T) {
	a := newWorld(t)
	b := a.neighbour()
	a.create(b.namespace())
	both := a.installWith(b)
	group := a.sim.AddGroup(elbsim.GroupOptions{})
	_, slice := a.external("web", "10.0.2.1", "10.0.2.2")
	b.external("web", "10.0.3.1")
	a.start(both, a.allowing(a.ns, b.ns))
	ours := a.bind("web", group.ARN)
	a.expectReady(ours)
	b.expectReady(b.bind("web", group.ARN))

	a.revoke(b)
	a.remove(b.namespace())
	a.setEndpoints(slice, "10.0.2.1", "10.0.2.3")
	a.expectTargets(group, at8080("10.0.2.1", "10.0.2.3")...)

	t.Log("Hawser restarts while the namespace still hangs on its finalizer")
	must(t, a.hawser.Stop())
	a.start(both, a.allowing(a.ns, b.ns))
	a.expectLog("is being deleted", "finalizers")
	a.setEndpoints(slice, "10.0.2.3", "10.0.2.4")
	a.expectTargets(group, at8080("10.0.2.3", "10.0.2.4")...)
	a.expectReady(ours)
	must(t, a.get(b.namespace()))
}
