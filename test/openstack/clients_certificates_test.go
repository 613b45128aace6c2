//go:build openstack && clients

package openstack

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

const (
	solverLabel = "acme.cert-manager.io/http-token"
	secureShop  = "https://shop.example.com/"
)

// runSolver runs the pod's program at its Service's node port, in place of kube-proxy.
func (w *world) runSolver(pod *corev1.Pod) (stop func(), _ error) {
	var services corev1.ServiceList
	err := w.Cluster.Client.List(w.Context(), &services, client.MatchingLabels{solverLabel: pod.Labels[solverLabel]})
	if err != nil || len(services.Items) == 0 {
		return nil, errors.Join(err, errors.New("the solver has no Service yet"))
	}
	program, err := tool.Find("cert-manager")
	if err != nil {
		return nil, err
	}
	port := fmt.Sprint("--listen-port=", services.Items[0].Spec.Ports[0].NodePort)
	process, err := proc.Start(program, append(pod.Spec.Containers[0].Args, port), sandbox.Environ())
	if err != nil {
		return nil, err
	}
	return process.Kill, nil
}

// authority is pebble. As at Let's Encrypt, its profile classic gives each certificate a common name, and tlsserver none.
type authority struct {
	directory string
	// api is the chain of its own HTTPS, and issued that of what it issues.
	api, issued certs.Chain
}

// runACME starts external-dns, pebble and cert-manager. The latter two find hosts in the zone that the first keeps.
func (w *world) runACME() authority {
	z := w.runExternalDNS()
	api, management := proc.Loopback(w.freePort()), proc.Loopback(w.freePort())
	ca := authority{directory: "https://" + api + "/dir", api: certs.Issue(w.T, "pebble", certs.ECDSASEC1)}
	config := fmt.Sprintf(`{"pebble": {"listenAddress": %q, "managementListenAddress": %q, "httpPort": 80,
		"certificate": %q, "privateKey": %q, "keyAlgorithm": "ecdsa", "retryAfter": {"authz": 1, "order": 1},
		"profiles": {"classic": {"promoteCommonName": true}, "tlsserver": {}}}}`,
		api, management, w.File("crt", string(ca.api.Secret()["tls.crt"])), w.File("key", string(ca.api.Key)))
	// With no authorization reused, a renewal takes a challenge too.
	w.run("pebble", []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_AUTHZREUSE=0", "PEBBLE_WFE_NONCEREJECT=0"},
		"-config", w.File("pebble.json", config), "-dnsserver", z.address)
	w.Eventually(func() error {
		trusting := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: rootsOf(ca.api)}}}
		reply, err := trusting.Get("https://" + management + "/roots/0")
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		ca.issued.Root, err = io.ReadAll(reply.Body)
		return err
	})
	w.installCRDs("cert-manager", "github.com/cert-manager/cert-manager", "deploy/crds")
	w.run("cert-manager", nil, "--kubeconfig="+w.Cluster.Kubeconfig, "--acme-http01-solver-nameservers="+z.address)
	return ca
}

func (w *world) issuer(ca authority, profile, solver string) {
	w.Apply(fmt.Sprintf(`{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: acme}, spec: {acme: {
		server: %q, caBundle: %s, profile: %s, privateKeySecretRef: {name: account}, solvers: [{http01: %s}]}}}`,
		ca.directory, base64.StdEncoding.EncodeToString(ca.api.Root), profile, solver))
}

var shopCertificate = resource{"cert-manager.io/v1", "Certificate", "shop-tls"}

// servesRevision waits until cert-manager has issued so many certificates, and a client is shown the last.
func (w *world) servesRevision(v visitor, revision int) {
	w.Helper()
	w.awaitStatus(shopCertificate, "revision", revision)
	w.Eventually(func() error {
		var secret corev1.Secret
		w.Must(w.Cluster.Client.Get(w.Context(), client.ObjectKey{Namespace: w.Namespace, Name: "shop-tls"}, &secret))
		leaf, _ := pem.Decode(secret.Data[corev1.TLSCertKey])
		reply, err := v.do(w.Context(), http.MethodGet, secureShop)
		if err != nil {
			return err
		}
		shown := string(reply.TLS.PeerCertificates[0].Raw) == string(leaf.Bytes)
		return errors.Join(scene.Equal("the answer", reply, "shop"), scene.Equal("the Secret's is shown", shown, true))
	})
}

// renew does what `cmctl renew` does.
func (w *world) renew() {
	w.patchStatus(shopCertificate, types.JSONPatchType, `[{"op": "add", "path": "/status/conditions/-",
		"value": {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered"}}]`)
}

// issuesAndRenews expects port 80 to redirect all but the challenges, with that status.
func (w *world) issuesAndRenews(v visitor, redirect string) {
	w.Helper()
	w.servesRevision(v, 1)
	w.reaches(v, map[string]string{shop: redirect + secureShop})
	stop, plain := w.keepVisiting(v, secureShop), w.record(v, shop)
	w.renew()
	w.servesRevision(v, 2)
	stop()
	w.Must(scene.Equal("answers on port 80 meanwhile", plain(), []string{redirect + secureShop}))
}

// secureIngress asks for a certificate as cert-manager's tutorial does.
func (w *world) secureIngress(ca authority, profile string) visitor {
	w.issuer(ca, profile, "{ingress: {class: terraform}}")
	w.app("shop")
	w.Apply(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: shop, annotations: {
		kubernetes.io/ingress.class: terraform, cert-manager.io/issuer: acme, hawser.dev/redirect-to-https: "true"}},
		spec: {tls: [{hosts: [shop.example.com], secretName: shop-tls}], rules: [{host: shop.example.com,
		http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}]}}]}}`)
	w.Start()
	return visitor{address: w.Address("shop"), trust: []certs.Chain{ca.issued}}
}

func TestClientCertManagerIssuesAndRenewsForAnIngress(t *testing.T) {
	w, _ := newClientWorld(t)
	w.issuesAndRenews(w.secureIngress(w.runACME(), "classic"), "308")
	w.destroy("shop")
}

func TestClientCertManagerIssuesAndRenewsForAGateway(t *testing.T) {
	w, _ := newClientWorld(t)
	ca := w.runACME()
	w.issuer(ca, "classic", "{gatewayHTTPRoute: {parentRefs: [{kind: Gateway, name: edge}]}}")
	w.ServeGateways()
	w.app("shop")
	w.Apply(fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway,
		metadata: {name: edge, annotations: {cert-manager.io/issuer: acme}},
		spec: {gatewayClassName: %s, listeners: [{name: http, protocol: HTTP, port: 80}, {name: https, protocol: HTTPS,
		port: 443, hostname: shop.example.com, tls: {certificateRefs: [{name: shop-tls}]}}]}}`, w.Namespace))
	w.ApplyAPI("HTTPRoute", "to-https", `{parentRefs: [{name: edge, sectionName: http}], hostnames: [shop.example.com],
		rules: [{filters: [{type: RequestRedirect, requestRedirect: {scheme: https, statusCode: 301}}]}]}`)
	w.ApplyAPI("HTTPRoute", "shop",
		"{parentRefs: [{name: edge, sectionName: https}], rules: [{backendRefs: [{name: shop, port: 80}]}]}")
	w.Start()
	w.issuesAndRenews(visitor{address: w.Programmed("edge"), trust: []certs.Chain{ca.issued}}, "301")
	w.destroyGateway("edge")
}

// Octavia 11.0.0 cannot read such a certificate, so the first thing that is said of it has to be a fix that works.
func TestClientCertManagerWithoutACommonNameIsToldTheFix(t *testing.T) {
	w, _ := newClientWorld(t)
	ca := w.runACME()
	v := w.secureIngress(ca, "tlsserver")
	w.awaitStatus(shopCertificate, "revision", 1)
	const fix = "cert-manager.io/common-name; at Let's Encrypt, only the profile classic"
	w.Event("shop", "InvalidCertificate", fix)
	for _, e := range w.Events() {
		expected := strings.Contains(e.Message, fix) || strings.Contains(e.Message, "shop-tls: it does not exist")
		if e.InvolvedObject.Name == "shop" && e.Type == corev1.EventTypeWarning && !expected {
			t.Errorf("another warning: %s: %s", e.Reason, e.Message)
		}
	}

	w.issuer(ca, "classic", "{ingress: {class: terraform}}")
	w.Annotate("shop", map[string]any{"cert-manager.io/common-name": "shop.example.com"})
	w.servesRevision(v, 2)
	w.destroy("shop")
}
