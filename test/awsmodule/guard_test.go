//go:build awsmodule

package awsmodule

import (
	"cmp"
	"testing"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

func TestAnotherControllersIngressIsNoMoreOpenThanItAsks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const alb = "alb.ingress.kubernetes.io/"
	w.Put(sandbox.Deployment(w.Namespace, "api", 1))
	w.Put(sandbox.Service(w.Namespace, "api"))
	staff := sandbox.Service(w.Namespace, "staff")
	staff.Annotations = map[string]string{alb + "auth-type": "oidc"}
	w.Put(staff)
	w.Ingress("web", map[string]string{
		alb + "certificate-arn":                      w.certificate("foo.com"),
		"nginx.ingress.kubernetes.io/rewrite-target": "/$2",
	}, "class alb", "foo.com ImplementationSpecific /api(/|$)(.*) api",
		"foo.com ImplementationSpecific /api/staff(/|$)(.*) staff")
	w.Start()
	w.Event("web", "InvalidBackend", alb+"auth-type")
	w.Address("web")
	w.expectRules("443 [/api/staff /api/staff/* foo.com] 0 targets", "443 [/api /api/* foo.com] 1 targets",
		"443 [] fixed-response")
	// moto does not keep a rule's transforms, so the request shows them.
	rewrite, _ := w.rewrite.Load().(string)
	w.Must(cmp.Or(
		scene.Equal("the scheme", w.balancers()[0].Scheme, "internal"),
		scene.Equal("the rewrite", rewrite, `^/api(?:/|(\?.*|)$)([^?]*)[^?]*(\?.*|)$ /$2$1$3`),
	))
}
