package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/test/elbsim"
)

// The ledgers here are spelt out as released versions wrote them. They use none of today's code,
// so a change to that cannot change them too.

type fields = map[string]any

// releasedFormats has each way in which a release has stored a ledger.
var releasedFormats = []ledgerFormat{{version: 1}, {version: 1, packed: true}, {version: 2}}

type ledgerFormat struct {
	version int
	packed  bool
}

// oldPool is a pool that an earlier version has filled.
type oldPool struct {
	group     *elbsim.Group
	instances bool
	// service and revision are those of its one binding, which has the group's name.
	service, revision string
	targets           []fields
}

// fill registers a target, and lists it for the ledger. sinceFormat2 is what format 1 did not record.
func (p *oldPool) fill(format ledgerFormat, target elbsim.Target, pod string, sinceFormat2 fields) {
	p.group.Register(target)
	entry := fields{}
	if format.version >= 2 && sinceFormat2 != nil {
		entry = sinceFormat2
	}
	entry["id"], entry["port"], entry["bindings"] = target.ID, target.Port, []int{0}
	if pod != "" {
		entry["pod"] = pod
	}
	p.targets = append(p.targets, entry)
}

func shortHash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:8])
}

// storeOldLedger creates the pool's ledger and its binding.
func (w *world) storeOldLedger(format ledgerFormat, p *oldPool) {
	w.t.Helper()
	system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}
	definition := crd(kubeview.BindingCRD)
	must(w.t, errors.Join(w.get(system), w.get(definition)))
	pool := fields{
		"cloud": "aws", "id": p.group.ARN, "instances": p.instances,
		"family": "IPv4", "network": elbsim.DefaultVPC, "balancer": "Application",
	}
	binding := fields{
		"namespace": w.ns, "name": p.group.Name, "deletionPolicy": "Deregister",
		"definition": definition.GetUID(), "revision": p.revision,
	}
	if format.version >= 2 {
		pool["protocol"], binding["zone"] = "TCP", "Auto"
		binding["service"] = fields{"name": p.service, "port": 80, "portName": "http"}
	}
	spec := fields{
		"formatVersion": format.version, "cluster": system.UID, "pool": pool,
		"bindings": []fields{binding}, "count": len(p.targets), "targets": p.targets,
	}
	if format.packed {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		must(w.t, errors.Join(json.NewEncoder(writer).Encode(p.targets), writer.Close()))
		delete(spec, "targets")
		spec["packedTargets"] = base64.StdEncoding.EncodeToString(packed.Bytes())
	}
	w.create(&unstructured.Unstructured{Object: fields{
		"apiVersion": "hawser.dev/v1beta1", "kind": "TargetLedger", "spec": spec,
		"metadata": fields{
			"namespace": w.ns, "name": "aws-" + p.group.Name + "-" + shortHash(string(system.UID), "aws", p.group.ARN),
			"labels": fields{"hawser.dev/pool": shortHash("aws", p.group.ARN)},
		},
	}})
	w.bind(p.service, p.group.ARN, named(p.group.Name), w.selectOwnNodes,
		func(b *v1beta1.TargetBinding) { b.Finalizers = []string{"hawser.dev/targets"} })
}

func TestAnUpgradeFromEachLedgerFormatRemovesOnlyWhatEnds(t *testing.T) {
	w := newWorld(t)
	nodes := w.nodes(2)
	w.deploy("web", 2)
	pods := w.pods("web")
	_, nodePort := w.nodePortService("web")
	_, slice := w.external("db", "10.0.2.1", "10.0.2.2")
	// This pod was deleted while no Hawser ran. Only the ledger says that its target is ours.
	gone := elbsim.Target{ID: "10.0.3.9", Port: 8080}

	var ofPods, ofNodes, ofAddresses []*elbsim.Group
	var loads []*elbsim.Load
	for _, format := range releasedFormats {
		byPod := &oldPool{group: w.sim.AddGroup(elbsim.GroupOptions{}), service: "web", revision: "3uxdbargorkyr"}
		byPod.group.AddVM(gone) // So that no request fails on its account.
		byPod.fill(format, gone, "web-gone", fields{"podUID": "0a1b2c3d"})
		for _, pod := range pods {
			byPod.fill(format, targetOf(pod), pod.Name, fields{"podUID": pod.UID[:8]})
		}
		// This revision is not the binding's present one, which must make no difference.
		byNode := &oldPool{instances: true, service: "web", revision: "a5f8kkhxcpi"}
		byNode.group = w.sim.AddGroup(elbsim.GroupOptions{Type: elbsim.InstanceTargets})
		for _, node := range nodes {
			byNode.fill(format, elbsim.Target{ID: node.InstanceID, Port: nodePort}, "", fields{"node": node.Name})
		}
		byHand := &oldPool{group: w.sim.AddGroup(elbsim.GroupOptions{}), service: "db", revision: "1rpnm4qw1djmu"}
		for _, address := range []string{"10.0.2.1", "10.0.2.2"} {
			byHand.fill(format, elbsim.Target{ID: address, Port: 8080}, "", nil)
		}
		for _, pool := range []*oldPool{byPod, byNode, byHand} {
			w.storeOldLedger(format, pool)
		}
		ofPods, ofNodes = append(ofPods, byPod.group), append(ofNodes, byNode.group)
		ofAddresses = append(ofAddresses, byHand.group)
		loads = append(loads, byPod.group.StartLoad(5), byNode.group.StartLoad(5))
	}

	w.start()
	for _, b := range w.bindings() {
		w.expectReady(&b)
	}
	time.Sleep(newLeaderWait + quiet)
	for i := range releasedFormats {
		w.expectDeregistered(ofPods[i], gone.String())
		w.expectDeregistered(ofNodes[i])
		w.expectDeregistered(ofAddresses[i])
	}
	for _, load := range loads {
		if served, failed := load.Stop().Totals(); failed > 0 || served == 0 {
			t.Errorf("%d of %d requests failed", failed, served+failed)
		}
	}

	t.Log("a pod, a node and an address end")
	w.remove(&pods[0])
	must(t, w.kubelet.RemoveNode(t.Context(), nodes[0].Name))
	w.setEndpoints(slice, "10.0.2.2")
	for i := range releasedFormats {
		w.eventually(func() error { return ofPods[i].Holds(w.targets("web")...) })
		w.expectTargets(ofNodes[i], instances(nodePort, nodes[1])...)
		w.expectTargets(ofAddresses[i], "10.0.2.2:8080")
	}
}
