//go:build awsmodule

package awsmodule

import (
	"cmp"
	"testing"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

const alb = "alb.ingress.kubernetes.io/"

func TestAnotherControllersIngressIsNoMoreOpenThanItAsks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Put(sandbox.Deployment(w.Namespace, "api", 1))
	w.Put(sandbox.Service(w.Namespace, "api"))
	staff := sandbox.Service(w.Namespace, "staff")
	staff.Annotations = map[string]string{alb + "auth-type": "oidc"}
	w.Put(staff)
	calls := sandbox.Service(w.Namespace, "calls")
	calls.Annotations = map[string]string{alb + "backend-protocol-version": "GRPC"}
	w.Put(calls)
	w.Ingress("web", map[string]string{
		alb + "certificate-arn":                      w.certificate("foo.com"),
		"nginx.ingress.kubernetes.io/rewrite-target": "/$2",
	}, "class alb", "foo.com ImplementationSpecific /api(/|$)(.*) api",
		"foo.com ImplementationSpecific /api/staff(/|$)(.*) staff", "default calls")
	w.Start()
	w.Event("web", "InvalidBackend", alb+"auth-type")
	w.Address("web")
	w.expectRules("443 [/api/staff /api/staff/* foo.com] 0 targets", "443 [/api /api/* foo.com] 1 targets",
		"443 [] 0 targets")
	// moto does not keep a rule's transforms, so the request shows them.
	w.Must(cmp.Or(
		scene.Equal("the scheme", w.balancers()[0].Scheme, "internal"),
		scene.Equal("the rewrite", w.rewrites.Load(), `[^/api(?:/|(\?.*|)$)([^?]*)[^?]*(\?.*|)$ /$2$1$3]`),
		scene.Equal("the first target group", w.describeGroups()[0], "HTTP GRPC ip HTTP/AWS.ALB/healthcheck"),
	))
}
