//go:build openstack && soak

package openstack

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

func TestSoakServicesShareALoadBalancerAndEachKeepsItsOwnLimits(t *testing.T) {
	w := newServiceWorld(t)
	const group = "hawser.dev/group: shop"
	for _, name := range []string{"web", "db", "rival", "private"} {
		w.podOn(0, name+"-1", name)
	}
	w.Balanced("web", "default", group, webPort)
	w.Start()
	address := w.ServiceIs("web", "Serving", "")
	web, db := "http://"+address, "http://"+address+":5432"
	stop := w.keepVisiting(visitor{direct: true, from: stranger}, web)

	w.Balanced("db", "default", group+`, loadbalancer.openstack.org/proxy-protocol: "true"`,
		"loadBalancerSourceRanges: ["+office+"/32], ports: [{port: 5432, targetPort: 8080}]")
	strangers := w.record(visitor{direct: true, from: stranger}, db)
	w.Balanced("rival", "default", group, webPort)
	w.Balanced("private", "default", group+`, service.beta.kubernetes.io/openstack-internal-load-balancer: "true"`,
		"ports: [{port: 6379, targetPort: 8080}]")
	w.Must(scene.Equal("the address of db", w.ServiceIs("db", "Serving", ""), address))
	w.sees(office, db, header("Proxied"), "v1 "+office)
	w.sees(stranger, web, header("Proxied"), "")
	w.Must(cmp.Or(
		scene.Equal("answers to a stranger", strangers(), "[]"),
		scene.Equal(
			"the address of rival",
			w.ServiceIs("rival", "InvalidPortEntry", "Service web of its group has it"),
			"",
		),
		scene.Equal("the address of private", w.ServiceIs("private", "ProtectionMissing", "openstack-internal"), ""),
		scene.Equal("ipMode", []any{
			*w.Service("web").Status.LoadBalancer.Ingress[0].IPMode,
			*w.Service("db").Status.LoadBalancer.Ingress[0].IPMode,
		}, "[VIP Proxy]"),
	))
	w.sees("", "http://"+address+":6379", app, "nothing")

	t.Log("source ranges change, and go")
	w.PatchService("db", "{spec: {loadBalancerSourceRanges: ["+stranger+"/32]}}")
	w.sees(stranger, db, app, "db")
	w.sees(office, db, app, "nothing")
	w.PatchService("db", "{spec: {loadBalancerSourceRanges: null}}")
	w.sees(office, db, app, "db")
	stop()

	t.Log("the oldest leaves; the others keep the address, and its port goes to the next")
	stop = w.keepVisiting(visitor{direct: true}, db)
	w.DeleteService("web")
	w.ServiceGone("web")
	w.sees("", web, app, "rival")
	w.ServiceIs("private", "ProtectionMissing", "")
	stop()

	lbs := w.serviceBalancers("group_shop")
	w.Must(w.Hawser.Stop())
	for _, name := range []string{"db", "rival", "private"} {
		w.DeleteService(name)
	}
	w.Start()
	w.ServiceGone("db")
	w.leavesNothing(lbs[0])
}

func TestSoakAServiceFollowsItsTrafficPolicyAndItsAffinity(t *testing.T) {
	w := newServiceWorld(t)
	first := w.podOn(0, "web-1", "web")
	w.Balanced("web", "default", "", `externalTrafficPolicy: Local,
		ports: [{name: http, port: 80, targetPort: 8080}, {name: udp, port: 80, protocol: UDP, targetPort: 8080}]`)
	w.Start()
	address := w.ServiceIs("web", "Serving", "")
	url := "http://" + address
	w.sees("", url, header("Node"), "node-0")
	w.answersUDP(address+":80", "web-1")

	t.Log("while Hawser is down, the health check port takes out a node that has lost its pod")
	w.podOn(1, "web-2", "web")
	w.sees("", url, header("Node"), "node-0", "node-1")
	w.answersUDP(address+":80", "web-1", "web-2")
	w.Must(w.Hawser.Stop())
	w.Must(w.Cluster.Client.Delete(w.Context(), first))
	w.sees("", url, answer.String, "web-2")
	w.answersUDP(address+":80", "web-2")
	w.Start()
	w.Eventually(func() error { return scene.Equal("members of both pools", w.serviceMembers("web"), 2) })

	t.Log("as in the guide, a change of policy loses no request")
	const check = "{metadata: {annotations: {loadbalancer.openstack.org/enable-health-monitor: %s}}}"
	stop := w.keepVisiting(visitor{direct: true}, url)
	w.PatchService("web", fmt.Sprintf(check, "'false'"))
	w.ServiceIs("web", "Pending", "")
	w.ServiceIs("web", "Serving", "")
	w.PatchService("web", "{spec: {externalTrafficPolicy: Cluster}}")
	w.PatchService("web", fmt.Sprintf(check, "null"))
	w.sees("", url, header("Node"), "node-0", "node-1")
	w.ServiceIs("web", "Serving", "")

	w.PatchService("web", "{spec: {sessionAffinity: ClientIP}}")
	w.Eventually(func() error {
		nodes := map[string]bool{}
		for range 10 {
			reply, err := visit(w.Context(), office, url)
			w.Must(err)
			nodes[reply.Header.Get("Node")] = true
		}
		return scene.Equal("nodes that one client reaches", len(nodes), 1)
	})
	w.PatchService("web", "{spec: {sessionAffinity: None}}")
	w.sees(office, url, header("Node"), "node-0", "node-1")
	stop()
	w.PatchService("web", "{spec: {externalTrafficPolicy: Local}}")
	w.sees("", url, header("Node"), "node-1")
	w.Eventually(func() error { return scene.Equal("members of both pools", w.serviceMembers("web"), 2) })
	w.Settled()

	t.Log("without those steps, the checks of the closed port end before any run")
	w.takeWrites()
	w.PatchService("web", "{spec: {externalTrafficPolicy: Cluster}}")
	var writes []string
	w.Eventually(func() error {
		writes = append(writes, w.takeWrites()...)
		writes = slices.DeleteFunc(writes, func(write string) bool { return strings.Contains(write, "/members") })
		return scene.Equal("there are more than two writes", len(writes) > 2, true)
	})
	w.Must(scene.Equal("checks among the first two", strings.Count(fmt.Sprint(writes[:2]), "healthmonitors/"), 2))
	w.sees("", url, header("Node"), "node-0", "node-1")
}

func TestSoakARollingUpdateBehindAServiceLosesNothing(t *testing.T) {
	for name, spec := range map[string]string{
		"Cluster": "externalTrafficPolicy: Cluster", "Local": "externalTrafficPolicy: Local",
		"pods": "allocateLoadBalancerNodePorts: false",
	} {
		t.Run(name, func(t *testing.T) {
			w := newServiceWorld(t, quickChecks...)
			webhook, err := w.Cluster.InstallWebhook(t.Context(), w.Namespace, w.Namespace)
			w.Must(err)
			w.Args = append(w.Args, webhook.Args()...)
			w.Balanced(listeningPrefix, "default", "", spec+", "+webPort)
			w.Start()
			w.ServiceIs(listeningPrefix, "NoHealthyBackend", "")
			deployment := sandbox.Deployment(w.Namespace, listeningPrefix, 2)
			w.Put(deployment)
			w.rolledOut(deployment)
			url := "http://" + w.ServiceIs(listeningPrefix, "Serving", "")
			w.sees("", url, app, listeningPrefix)

			stop := w.keepVisiting(visitor{direct: true}, url)
			w.roll(deployment)
			if name == "pods" {
				t.Log("node ports take the pods' place")
				w.PatchService(listeningPrefix, "{spec: {allocateLoadBalancerNodePorts: true}}")
				w.sees("", url, header("Node"), "node-0", "node-1")
			}
			stop()
		})
	}
}

// roll replaces a Deployment's pods, and waits until the old ones are gone.
func (w *world) roll(d *appsv1.Deployment) {
	before := client.MergeFrom(d.DeepCopy())
	d.Spec.Template.Annotations = map[string]string{"rolled": time.Now().String()}
	w.Must(w.Cluster.Client.Patch(w.Context(), d, before))
	w.rolledOut(d)
}

func (w *world) rolledOut(d *appsv1.Deployment) {
	w.Eventually(func() error {
		var pods corev1.PodList
		w.Must(w.Cluster.Client.Get(w.Context(), client.ObjectKeyFromObject(d), d))
		w.Must(w.Cluster.Client.List(w.Context(), &pods, client.InNamespace(w.Namespace)))
		return scene.Equal(
			"rolled out, and pods",
			[]any{sandbox.RolledOut(d), len(pods.Items)},
			[]any{true, *d.Spec.Replicas},
		)
	})
}

func TestSoakAServiceEndsTLSAndSaysWhoTheClientIs(t *testing.T) {
	w := newServiceWorld(t)
	w.podOn(0, "web-1", "web")
	w.Balanced("web", "default", `loadbalancer.openstack.org/proxy-protocol: v2`,
		"ports: [{name: http, port: 80, targetPort: 8080}, {name: https, port: 443, targetPort: 8080}]")
	w.Start()
	address := w.ServiceIs("web", "Serving", "")
	w.sees(office, "http://"+address+":443", header("Proxied"), "v2 "+office)

	t.Log("a port that is to end TLS serves no plain text, even while its certificate is missing")
	w.PatchService("web", `{metadata: {annotations: {hawser.dev/tls-secret: web, hawser.dev/tls-ports: https,
		loadbalancer.openstack.org/proxy-protocol: null, loadbalancer.openstack.org/x-forwarded-for: "true"}}}`)
	w.ServiceIs("web", "InvalidPortEntry", "Secret web")
	w.sees("", "http://"+address+":443", app, "nothing")
	w.sees(office, "http://"+address, header("Forwarded"), office)
	chain := w.Certificate("web", "shop.example", certs.ECDSAPKCS8)
	w.reaches(
		visitor{address: address, trust: []certs.Chain{chain}},
		map[string]string{"https://shop.example": "web-1"},
	)
	w.ServiceIs("web", "Serving", "")
	w.Settled()

	t.Log("a renewal loses nothing")
	renewed := certs.Issue(t, "shop.example", certs.ECDSAPKCS8)
	stop := w.keepVisiting(visitor{address: address, trust: []certs.Chain{chain, renewed}}, "https://shop.example")
	w.Secret(w.Namespace, "web", renewed.Secret())
	w.reaches(
		visitor{address: address, trust: []certs.Chain{renewed}},
		map[string]string{"https://shop.example": "web-1"},
	)
	stop()

	w.PatchService("web", `{metadata: {annotations: null}}`)
	w.sees(office, "http://"+address+":443", app, "web")
	w.sees(office, "http://"+address, header("Forwarded"), "")
	lbs := w.serviceBalancers("web")
	w.DeleteService("web")
	w.leavesNothing(lbs[0])
	w.Hides(string(chain.Key), string(renewed.Key))
}

func TestSoakAServiceTakesAndKeepsANamedAddress(t *testing.T) {
	w := newServiceWorld(t)
	for _, name := range []string{"old", "new", "inside"} {
		w.podOn(0, name+"-1", name)
	}
	const vip = "10.0.7.77"
	w.Balanced("inside", "default", `service.beta.kubernetes.io/openstack-internal-load-balancer: "true"`,
		"loadBalancerIP: "+vip+", "+webPort)
	w.Balanced("old", "default", `loadbalancer.openstack.org/keep-floatingip: "true"`, webPort)
	w.Start()
	w.Must(scene.Equal("the internal address", w.ServiceIs("inside", "Serving", ""), vip))
	w.sees("", "http://"+vip, app, "inside")
	address := w.ServiceIs("old", "Serving", "")
	floatingIP := func() object { return w.list("/v2.0/floatingips?floating_ip_address=" + address)[0] }
	w.Eventually(
		func() error { return scene.Equal("the mark of an address that is kept", floatingIP().Description, "") },
	)

	t.Log("an address that is in use is not taken")
	w.Balanced("new", "default", "", "loadBalancerIP: "+address+", "+webPort)
	w.ServiceIs("new", "FloatingIPUnavailable", "in use")
	w.DeleteService("old")
	w.ServiceGone("old")
	w.Must(scene.Equal("the address", w.ServiceIs("new", "Serving", ""), address))
	w.sees("", "http://"+address, app, "new")

	t.Log("as in the guide, the address moves to an internal Service with no gap")
	stop := w.keepVisiting(visitor{direct: true}, "http://"+address)
	w.call(http.MethodPut, "/v2.0/floatingips/"+floatingIP().ID, `{"floatingip": {"port_id": %q}}`,
		w.serviceBalancers("inside")[0].VIPPort)
	w.DeleteService("new")
	w.PatchService("inside", "{metadata: {annotations: null}, spec: {loadBalancerIP: "+address+"}}")
	w.Eventually(func() error { return scene.Equal("the address", w.ServiceIs("inside", "Serving", ""), address) })
	w.ServiceGone("new")
	w.sees("", "http://"+address, app, "inside")
	stop()

	w.DeleteService("inside")
	w.Clean()
	w.call(http.MethodDelete, "/v2.0/floatingips/"+floatingIP().ID, "")
}

func TestSoakAServiceThatJoinsAGroupIsClosedAtItsFormerAddressToo(t *testing.T) {
	w := newServiceWorld(t)
	const group = "hawser.dev/group: shop"
	w.podOn(0, "db-1", "db")
	w.Balanced("db", "default", "", webPort)
	w.Start()
	address := w.ServiceIs("db", "Serving", "")
	former := "http://" + address

	t.Log("a change that would lose the address is held")
	w.PatchService("db", "{metadata: {annotations: {hawser.dev/flavor-id: 99999999-1111-1111-1111-111111111111}}}")
	w.ServiceIs("db", "PlanHeld", "approve-plan")
	w.PatchService("db", "{metadata: {annotations: {hawser.dev/flavor-id: null, "+group+"}}}")
	w.ServiceIs("db", "Serving", "former address")
	w.sees(stranger, former, app, "db")

	w.PatchService("db", "{spec: {loadBalancerSourceRanges: ["+office+"/32]}}")
	w.sees(stranger, former, app, "nothing")
	w.sees(office, former, app, "db")

	t.Log("addresses are kept that are asked for only just before the end")
	addresses := []string{address, w.ServiceIs("db", "Serving", "")}
	w.Must(w.Hawser.Stop())
	w.PatchService("db", `{metadata: {annotations: {loadbalancer.openstack.org/keep-floatingip: "true"}}}`)
	w.DeleteService("db")
	w.Start()
	w.Clean()
	for _, address := range addresses {
		kept := w.list("/v2.0/floatingips?floating_ip_address=" + address)
		w.Must(scene.Equal("floating IPs at "+address, len(kept), 1))
		w.call(http.MethodDelete, "/v2.0/floatingips/"+kept[0].ID, "")
	}
}

func TestSoakANodeThatJoinsAServiceOfTenPortsCostsTenWrites(t *testing.T) {
	t.Parallel()
	own, kubelet, err := startCluster(true)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(own.Stop)
	w := newWorldIn(t, own, "create-monitor: false")
	w.ServeServices()
	var ports []string
	for i := range 10 {
		ports = append(ports, fmt.Sprintf("{name: p%d, port: %d, targetPort: 8080}", i, 8000+i))
	}
	w.podOn(0, "web-1", "web")
	w.Balanced("web", "default", "", "ports: ["+strings.Join(ports, ", ")+"]")
	w.Start()
	w.ServiceIs("web", "Serving", "")
	w.Eventually(func() error { return scene.Equal("members", w.serviceMembers("web"), 10*baseNodes) })
	runs := w.Runs("plan")
	w.takeWrites()

	w.Must(addNode(kubelet, baseNodes))
	w.Eventually(func() error { return scene.Equal("members", w.serviceMembers("web"), 10*(baseNodes+1)) })
	w.Must(scene.Equal("writes and runs", []int{len(w.takeWrites()), w.Runs("plan") - runs}, "[10 0]"))
}

// serviceMembers counts the members of all pools of a Service's load balancer.
func (w *world) serviceMembers(name string) (count int) {
	for _, pool := range w.list("/v2/lbaas/pools?loadbalancer_id=" + w.serviceBalancers(name)[0].ID) {
		count += len(w.list("/v2/lbaas/pools/" + pool.ID + "/members"))
	}
	return count
}
