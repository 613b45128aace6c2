//go:build nodes

package nodes

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"testing"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"hawser.dev/hawser/test/sandbox"
)

func TestAProxyThatAMeshAddsAfterHawserLosesNoRequest(t *testing.T) {
	t.Parallel()
	a := newApp(t, "")
	a.pod.Containers = []corev1.Container{worker()}
	a.joinMesh()
	a.expectLosslessUpdate()

	pods, err := podsIn(t.Context(), a.namespace.Name)
	must(t, err)
	spec := pods[0].Spec
	grace := *spec.TerminationGracePeriodSeconds
	if len(spec.ReadinessGates) != 1 || grace != corev1.DefaultTerminationGracePeriodSeconds+int64(drain.Seconds()) {
		t.Errorf("called twice, the webhook left the gates %v and a grace period of %d s", spec.ReadinessGates, grace)
	}
}

// joinMesh installs a webhook that adds the container which serves the app's port.
func (a *app) joinMesh() {
	a.t.Helper()
	addProxy := func(context.Context, admission.Request) admission.Response {
		return admission.Patched("", jsonpatch.NewOperation("add", "/spec/containers/-", webServer("proxy")))
	}
	url, authority := a.serveTLS(&admission.Webhook{Handler: admission.HandlerFunc(addProxy)})
	mesh := &admissionv1.MutatingWebhookConfiguration{
		// Webhooks are called in the order of their names.
		ObjectMeta: metav1.ObjectMeta{Name: "mesh-" + a.namespace.Name},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name:                    "proxy.mesh.example.com",
			ClientConfig:            admissionv1.WebhookClientConfig{URL: &url, CABundle: authority},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			NamespaceSelector: &metav1.LabelSelector{
				MatchLabels: map[string]string{corev1.LabelMetadataName: a.namespace.Name},
			},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule: admissionv1.Rule{
					APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"},
				},
			}},
		}},
	}
	must(a.t, kube.Create(a.t.Context(), mesh))
	a.t.Cleanup(func() { must(a.t, kube.Delete(context.Background(), mesh)) })
	a.eventually(func() error {
		trial := sandbox.Pod(a.namespace.Name, "trial", "web")
		err := kube.Create(a.t.Context(), trial, client.DryRunAll)
		if err == nil && len(trial.Spec.Containers) == 1 {
			return errors.New("the mesh adds no proxy yet")
		}
		return err
	})
}

// serveTLS serves handler to the API server, and returns its URL and the certificate to trust.
func (a *app) serveTLS(handler http.Handler) (url string, authority []byte) {
	a.t.Helper()
	chain, key, err := cert.GenerateSelfSignedCertKey(labAddress, nil, nil)
	must(a.t, err)
	pair, err := tls.X509KeyPair(chain, key)
	must(a.t, err)
	server, err := newLabServer(handler)
	must(a.t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	a.t.Cleanup(server.Close)
	return server.URL, chain
}
