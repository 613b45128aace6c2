package inspect

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/annotation"
)

func TestCheckNamesAnotherImplementationsPolicyOnWhatIsServed(t *testing.T) {
	const version = "example.com/v1"
	policyFor := func(service string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": version, "kind": "SecurityPolicy",
			"metadata": map[string]any{"namespace": "shop", "name": "for-" + service},
			"spec":     map[string]any{"targetRef": map[string]any{"kind": "Service", "name": service}},
		}}
	}
	web := &networkingv1.Ingress{ObjectMeta: inShop("web")}
	web.Annotations = map[string]string{annotation.IngressClass: "terraform"}
	web.Spec.DefaultBackend = &networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: "web"}}
	w := newWorld(t, web, policyFor("web"), policyFor("other"))
	w.Features = append(w.Features, access.Ingresses)

	replies := map[string]any{
		"/api": metav1.APIVersions{},
		"/apis": metav1.APIGroupList{Groups: []metav1.APIGroup{{
			Name: "example.com", Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: version, Version: "v1"}},
		}}},
		"/apis/" + version: metav1.APIResourceList{GroupVersion: version, APIResources: []metav1.APIResource{
			{Name: "securitypolicies", Kind: "SecurityPolicy", Verbs: []string{"list"}},
		}},
	}
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(rw).Encode(replies[r.URL.Path])
	}))
	t.Cleanup(server.Close)
	w.Kube = fakeKube{discovery: discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL})}

	found := w.checkPolicies(t.Context())
	if len(found) != 1 || found[0].Level != Failure || !strings.Contains(found[0].Message, "shop/for-web") {
		t.Errorf("got %+v", found)
	}
}
