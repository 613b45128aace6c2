//go:build awsmodule

package awsmodule

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

const waf = "AWSWAF_20190729."

func (w *world) webACL() string {
	var out struct{ Summary struct{ ARN string } }
	w.callJSON("wafv2", waf+"CreateWebACL", `{"Name": "shop", "Scope": "REGIONAL", "DefaultAction": {"Allow": {}},
		"VisibilityConfig": {"SampledRequestsEnabled": false, "CloudWatchMetricsEnabled": false, "MetricName": "shop"}}`, &out)
	return out.Summary.ARN
}

func (w *world) webACLOf(balancer string) string {
	var out struct{ WebACL struct{ ARN string } }
	w.callJSON("wafv2", waf+"GetWebACLForResource", fmt.Sprintf(`{"ResourceArn": %q}`, balancer), &out)
	return out.WebACL.ARN
}

// describeGroups shows each target group as its protocols, its type of target, its check and its cookie's seconds.
func (w *world) describeGroups() (all []string) {
	for _, g := range w.targetGroups() {
		out, err := w.elb.DescribeTargetGroupAttributes(w.Context(),
			&elb.DescribeTargetGroupAttributesInput{TargetGroupArn: g.TargetGroupArn})
		w.Must(err)
		attributes := map[string]string{}
		for _, attribute := range out.Attributes {
			attributes[*attribute.Key] = *attribute.Value
		}
		text := fmt.Sprint(g.Protocol, " ", aws.ToString(g.ProtocolVersion), " ", g.TargetType, " ",
			g.HealthCheckProtocol, *g.HealthCheckPath)
		if attributes["stickiness.enabled"] == "true" {
			text += " " + attributes["stickiness.lb_cookie.duration_seconds"]
		}
		all = append(all, text)
	}
	slices.Sort(all)
	return all
}

func TestAGroupThatWasWrittenForTheAWSLoadBalancerController(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for name, replicas := range map[string]int32{"one": 1, "two": 2, "api": 3} {
		w.Put(sandbox.Deployment(w.Namespace, name, replicas))
		w.Put(sandbox.Service(w.Namespace, name))
	}
	nodes := sandbox.Service(w.Namespace, "nodes")
	nodes.Spec.Type, nodes.Annotations = corev1.ServiceTypeNodePort, map[string]string{alb + "target-type": "instance"}
	w.Put(nodes)
	split := func(one, two int) string {
		return fmt.Sprintf(
			`{"type": "forward", "forwardConfig": {"targetGroups": [{"serviceName": "one", "servicePort": "80",
			"weight": %d}, {"serviceName": "two", "servicePort": 80, "weight": %d}]}}`,
			one,
			two,
		)
	}
	const bothPorts, free = `[{"HTTP": 80}, {"HTTPS": 443}]`, " ImplementationSpecific "
	acl := w.webACL()
	w.Ingress("web", map[string]string{
		alb + "group.name":               "site",
		alb + "group.order":              "2",
		alb + "listen-ports":             bothPorts,
		alb + "certificate-arn":          w.certificate("foo.com"),
		alb + "wafv2-acl-arn":            acl,
		alb + "ssl-policy":               "ELBSecurityPolicy-TLS13-1-3-2021-06",
		alb + "load-balancer-attributes": "idle_timeout.timeout_seconds=600",
		alb + "actions.to-https":         `{"type": "redirect", "redirectConfig": {"protocol": "HTTPS", "port": "443", "statusCode": "HTTP_301"}}`,
		alb + "actions.www":              `{"type": "redirect", "redirectConfig": {"host": "www.#{host}", "statusCode": "HTTP_302"}}`,
		alb + "actions.ok":               `{"type": "fixed-response", "fixedResponseConfig": {"statusCode": "200", "messageBody": "${ok}"}}`,
		alb + "actions.split":            split(90, 10),
	}, "class alb", "-"+free+"/ok ok:use-annotation", "-"+free+"/* to-https:use-annotation",
		"bar.org"+free+"/* www:use-annotation", "foo.com"+free+"/* split:use-annotation")
	w.Ingress("api", map[string]string{
		alb + "group.name": "site", alb + "group.order": "1", alb + "listen-ports": bothPorts,
		alb + "backend-protocol": "HTTPS", alb + "healthcheck-path": "/ready",
		alb + "target-group-attributes": "stickiness.enabled=true,stickiness.lb_cookie.duration_seconds=60",
	}, "class alb", "- Exact /api api", "- Exact /nodes nodes")
	w.Start()

	w.Must(scene.Equal("the second Ingress's address", w.Address("api"), w.Address("web")))
	expect := func(weights string) {
		w.Helper()
		w.expectActions(
			"80 [/api] 3 targets", "443 [/api] 3 targets", "80 [/nodes] 1 targets", "443 [/nodes] 1 targets",
			"80 [/ok] 200 ${ok}", "443 [/ok] 200 ${ok}", "80 [/*] HTTP_301 HTTPS://#{host}:443/#{path}",
			"80 [/* bar.org] HTTP_302 #{protocol}://www.#{host}:#{port}/#{path}",
			"443 [/* bar.org] HTTP_302 #{protocol}://www.#{host}:#{port}/#{path}",
			"80 [/* foo.com] "+weights, "443 [/* foo.com] "+weights)
	}
	expect("1 targets at 90, 2 targets at 10")
	lb := w.balancers()[0].LoadBalancerArn
	attributes, err := w.elb.DescribeLoadBalancerAttributes(
		w.Context(),
		&elb.DescribeLoadBalancerAttributesInput{LoadBalancerArn: lb},
	)
	w.Must(err)
	listeners, err := w.elb.DescribeListeners(w.Context(), &elb.DescribeListenersInput{LoadBalancerArn: lb})
	w.Must(err)
	var idle, policy string
	for _, attribute := range attributes.Attributes {
		if *attribute.Key == "idle_timeout.timeout_seconds" {
			idle = *attribute.Value
		}
	}
	for _, l := range listeners.Listeners {
		if *l.Port == 443 {
			policy = *l.SslPolicy
		}
	}
	w.Must(cmp.Or(
		scene.Equal(
			"the settings",
			[]string{idle, policy, w.webACLOf(*lb)},
			[]string{"600", "ELBSecurityPolicy-TLS13-1-3-2021-06", acl},
		),
		scene.Equal("the target groups", w.describeGroups(), []string{
			"HTTP HTTP1 ip HTTP/healthz", "HTTP HTTP1 ip HTTP/healthz",
			"HTTPS HTTP1 instance HTTPS/ready 60", "HTTPS HTTP1 ip HTTPS/ready 60",
		}),
	))

	plans := w.Runs("plan")
	w.Annotate("web", map[string]any{alb + "actions.split": split(0, 100)})
	expect("1 targets at 0, 2 targets at 100")
	w.Must(scene.Equal("runs for a canary step", w.Runs("plan")-plans, 0))
	w.Settled()
}
