package e2e

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/sandbox"
)

// theirMark is the description by which the other controller knows its rules.
const theirMark = "elbv2.k8s.aws/targetGroupBinding=shared"

func movingWorld(t *testing.T) walledWorld {
	t.Parallel()
	return ownSite(t, sandbox.HawserCRDs, sandbox.TargetGroupBindingCRDs).world(t).behindSecurityGroup()
}

func (w walledWorld) networking() string {
	return strings.Replace(networking, "sg-1", w.balancer.ID, 1)
}

// expectOnlyRule waits until the nodes' group has one rule, with this description and so many clusters' tags.
func (w walledWorld) expectOnlyRule(description string, clusters int) elbsim.Rule {
	w.t.Helper()
	w.eventually(func() error {
		rules := w.nodeGroup.Rules()
		if len(rules) != 1 || rules[0].Description != description ||
			strings.Count(fmt.Sprint(rules[0].Tags), "hawser.dev/cluster/") != clusters {
			return fmt.Errorf("the rules are %#v", rules)
		}
		return nil
	})
	return w.nodeGroup.Rules()[0]
}

// background starts a command, and returns once it has printed a text.
func (w *world) background(text string, args ...string) *proc.Process {
	w.t.Helper()
	cmd := w.command(args...)
	p, err := proc.Start(cmd.Path, args, cmd.Env)
	must(w.t, err)
	w.t.Cleanup(p.Kill)
	w.eventually(func() error { return contains(p.Log(), text) })
	return p
}

func (w *world) expectFinished(p *proc.Process, parts ...string) {
	w.t.Helper()
	w.eventually(func() error {
		if !p.Exited() || strings.Contains(p.Log(), "hawser: ") {
			return fmt.Errorf("it has not ended well:\n%s", p.Log())
		}
		return contains(p.Log(), parts...)
	})
}

func theirLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: tgb.TheirLease}}
}

// finishTheirPass does what the other controller does when it has served a binding.
func (w *world) finishTheirPass(name string) *tgb.TargetGroupBinding {
	w.t.Helper()
	t := &tgb.TargetGroupBinding{ObjectMeta: w.meta(name)}
	w.eventually(func() error { return w.get(t) })
	w.edit(t, func() { metav1.SetMetaDataAnnotation(&t.ObjectMeta, "elbv2.k8s.aws/checkpoint", "a/b") })
	return t
}

func TestMovingInByMergesAndBackOut(t *testing.T) {
	w := movingWorld(t)
	w.nodeGroup.Authorize(elbsim.Rule{FromPort: 8080, ToPort: 8080, Source: w.balancer.ID, Description: theirMark})
	rule := w.expectOnlyRule(theirMark, 0)
	w.group.Register(elbsim.Target{ID: "10.0.2.1", Port: 8080})
	w.rival(w.group)
	w.external("web", "10.0.2.1")
	old := w.applyTGB("web", w.group.ARN, theirFinalizer+`, labels: {team: shop}, annotations: {
		elbv2.k8s.aws/checkpoint: a/b, meta.helm.sh/release-name: shop,
		argocd.argoproj.io/tracking-id: "shop:elbv2.k8s.aws/TargetGroupBinding:`+w.ns+`/web"}`, w.networking())

	var manifest bytes.Buffer
	printing := w.command("import", "target-group-bindings", "-o", "yaml")
	printing.Stdout = &manifest
	must(t, printing.Run())
	must(t, contains(manifest.String(), "team: shop", "meta.helm.sh/release-name: shop", "groupID: "+w.balancer.ID,
		"shop:hawser.dev/TargetBinding:"+w.ns+"/web"))
	for _, noise := range []string{"status", "creationTimestamp", "finalizers", "checkpoint", "Auto"} {
		if strings.Contains(manifest.String(), noise) || len(w.bindings()) > 0 {
			t.Fatalf("a binding was made, or the manifest has %s:\n%s", noise, &manifest)
		}
	}

	t.Log("the manifest and the Job are merged, and Hawser lacks --security-groups")
	w.kubeconfig, w.securityGroups = w.install(), false
	w.start()
	must(t, w.Apply(t.Context(), w.ns, manifest.String()))
	job, err := os.ReadFile("../../examples/import-job/job.yaml")
	must(t, err)
	w.kubectl(0, "apply", "-f", "config/namespace.yaml")
	must(t, w.Apply(t.Context(), home, string(job)))
	command := []string{
		"import",
		"target-group-bindings",
		"--yes",
		"--as=system:serviceaccount:" + home + ":hawser-import",
	}
	w.expectOutput(w.command(command...), 1, "is kept", "--security-groups")

	t.Log("with it, the old object stays for as long as the other controller remembers the rule as its own")
	w.hawser.Kill()
	w.securityGroups = true
	w.start()
	w.expectOnlyRule("Managed by Hawser", 1)
	b := &v1beta1.TargetBinding{ObjectMeta: w.meta("web")}
	w.expectStatus(b, func(s v1beta1.TargetBindingStatus) error { return contains(fmt.Sprint(s.Rules), "{1 1}") })
	importing := w.background("Waiting", command...)
	sandbox.Consistently(t, quiet, func() error { return w.get(old) })
	lease := theirLease()
	w.edit(lease, func() { lease.Spec.HolderIdentity = new("restarted") })
	w.expectFinished(importing, "imported "+w.ns+"/web")
	w.expectGone(old)

	t.Log("the way back")
	returning := w.background("create", "hand-back", "--yes", "--hawser-namespace="+w.ns)
	sandbox.Consistently(t, quiet, func() error { return w.get(b) })
	back := w.finishTheirPass("web")
	w.expectFinished(returning, "handed back "+w.ns+"/web")
	w.expectNothingLeft()
	must(t, contains(fmt.Sprint(back.Labels, back.Annotations, back.Spec.TargetType, back.Rules()), "team:shop",
		"shop:elbv2.k8s.aws/TargetGroupBinding:", "Prune=false", "ip", "port 8080, from "+w.balancer.ID))
	if w.expectOnlyRule(theirMark, 0).ID != rule.ID {
		t.Error("the rule was made anew, so for a while there was none")
	}
	w.expectDeregistered(w.group)
}

func TestHandingBackWhatWasMadeUnderHawser(t *testing.T) {
	for name, stopped := range map[string]bool{"while it runs": false, "after it has stopped": true} {
		t.Run(name, func(t *testing.T) {
			w := movingWorld(t)
			w.targetGroupBindings = true
			w.group.Register(vm)
			w.external("web", "10.0.2.1", "10.0.2.2")
			record := &corev1.ConfigMap{ObjectMeta: w.meta("aws-lbc-targets-web")}
			record.Data = map[string]string{"targets": "10.0.2.9:8080"}
			w.create(record)
			web := w.applyTGB("web", w.group.ARN, "", ", multiClusterTargetGroup: true"+w.networking())
			w.start()
			w.expectTGB(web, "Ready", metav1.ConditionTrue, "Registered")
			w.expectSettled()
			if stopped {
				must(t, w.hawser.Stop())
			}

			command := []string{"hand-back", "--hawser-namespace=" + w.ns}
			inForce := &drain.Drain{Spec: drain.Spec{Namespaces: []string{w.ns}, Zones: []string{"nowhere"}}}
			inForce.Name = w.ns
			w.create(inForce)
			w.expectOutput(w.command(command...), 1, "complete TargetGroupBinding "+w.ns+"/web", "nothing was changed",
				"Drain "+w.ns+" is in force")
			w.remove(inForce)
			returning := w.background("start it", append(command, "--yes")...)
			must(t, w.get(web))
			spec := web.Spec
			if spec.TargetType != "ip" || spec.IPAddressType != "ipv4" || spec.VPCID != elbsim.DefaultVPC {
				t.Errorf("the other controller cannot serve %+v", spec)
			}
			stopRival := w.rival(w.group)
			w.finishTheirPass("web")
			w.expectFinished(returning, "handed back")

			w.expectNothingLeft()
			w.expectOnlyRule(theirMark, 0)
			must(t, w.get(record))
			web = &tgb.TargetGroupBinding{ObjectMeta: w.meta("web")}
			must(t, w.get(web))
			if record.Data["targets"] != "10.0.2.1:8080,10.0.2.2:8080" || len(web.Status.Conditions) > 0 ||
				len(web.Annotations) != 1 {
				t.Errorf("left: %v and %+v", record.Data, web)
			}
			w.expectDeregistered(w.group)

			t.Log("and over to Hawser again, at once, since the Lease is deleted")
			if stopped {
				w.start()
			}
			stopRival()
			w.remove(theirLease())
			w.expectOnlyRule("Managed by Hawser", 1)
			w.expectSteady(w.group, append(at8080("10.0.2.1", "10.0.2.2"), vm.String())...)
		})
	}
}

func TestAutoModesBindingsAreRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	w := ownSite(t, sandbox.HawserCRDs).world(t)
	must(t, w.Apply(t.Context(), w.ns, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: targetgroupbindings.eks.amazonaws.com}
spec:
  group: eks.amazonaws.com
  scope: Namespaced
  names: {kind: TargetGroupBinding, plural: targetgroupbindings}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`))
	w.eventually(func() error {
		return w.Apply(
			t.Context(),
			w.ns,
			"{apiVersion: eks.amazonaws.com/v1, kind: TargetGroupBinding, metadata: {name: web}}",
		)
	})
	const reason = "deletes the target group when the binding is deleted"
	w.expectOutput(w.command("import", "target-group-bindings", "--yes"), 0, "skip "+w.ns+"/web", reason)
	w.expectOutput(w.command("import", "target-group-bindings", "web", "--yes"), 1, reason)
}
