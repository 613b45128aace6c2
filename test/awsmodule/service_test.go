//go:build awsmodule

package awsmodule

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/acm"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// listeners describes each with its target group, in the order of their ports.
func (w *world) listeners() (all []string, err error) {
	reply, err := w.elb.DescribeListeners(w.Context(),
		&elb.DescribeListenersInput{LoadBalancerArn: w.balancers()[0].LoadBalancerArn})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(reply.Listeners, func(a, b elbtypes.Listener) int { return int(*a.Port - *b.Port) })
	groups := w.targetGroups()
	for _, l := range reply.Listeners {
		arn := l.DefaultActions[0].TargetGroupArn
		health, err := w.elb.DescribeTargetHealth(w.Context(), &elb.DescribeTargetHealthInput{TargetGroupArn: arn})
		at := slices.IndexFunc(groups, func(g elbtypes.TargetGroup) bool { return *g.TargetGroupArn == *arn })
		if err != nil || at < 0 {
			return nil, cmp.Or(err, fmt.Errorf("%s is new", *arn))
		}
		g := groups[at]
		all = append(all, fmt.Sprintf(
			"%s:%d to %d %s by %s, checked by %s:%s",
			l.Protocol,
			*l.Port,
			len(
				health.TargetHealthDescriptions,
			),
			g.TargetType,
			g.Protocol,
			g.HealthCheckProtocol,
			aws.ToString(g.HealthCheckPort),
		))
	}
	return all, nil
}

func (w *world) expectListeners(want ...string) {
	w.Helper()
	w.Eventually(func() error {
		got, err := w.listeners()
		return cmp.Or(err, scene.Equal("listeners", strings.Join(got, "; "), strings.Join(want, "; ")))
	})
}

// openings lists what the load balancer's security group lets in.
func (w *world) openings() (all []string) {
	for _, rule := range w.securityGroups()[0].IpPermissions {
		for _, source := range rule.IpRanges {
			all = append(all, fmt.Sprint(*rule.IpProtocol, ":", *rule.FromPort, " ", *source.CidrIp))
		}
	}
	return slices.Sorted(slices.Values(all))
}

func TestANetworkLoadBalancerFromCreateToDelete(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ServeServices()
	const nlb, group = "service.beta.kubernetes.io/aws-load-balancer-", "hawser.dev/group: shop, "
	w.Put(sandbox.Deployment(w.Namespace, "web", 2))
	w.Put(sandbox.Deployment(w.Namespace, "dns", 1))
	chain := w.Certificate("web", "shop.example", certs.ECDSAPKCS8)
	w.Balanced("web", "alb", group+nlb+"type: external, hawser.dev/tls-secret: web, hawser.dev/tls-ports: https",
		`loadBalancerSourceRanges: [192.0.2.0/24],
		ports: [{name: http, port: 80, targetPort: 8080}, {name: https, port: 443, targetPort: 8080}]`)
	w.Start()

	// Killed while the provider waits for the load balancer, which is then in no state.
	w.Eventually(func() error { return scene.Equal("load balancers", len(w.balancers()), 1) })
	w.Hawser.Kill()
	w.Start()
	address, lb := w.ServiceIs("web", "Serving", ""), w.balancers()
	w.Must(scene.Equal("load balancers", []any{len(lb), *lb[0].DNSName, lb[0].Scheme, lb[0].Type},
		[]any{1, address, "internal", "network"}))
	https := "TLS:443 to 2 ip by TCP, checked by TCP:traffic-port"
	w.expectListeners("TCP:80 to 2 ip by TCP, checked by TCP:traffic-port", https)

	t.Log("a second Service joins, and a port of the first gets a new group")
	w.Balanced(
		"dns",
		"alb",
		group+nlb+"nlb-target-type: instance",
		`externalTrafficPolicy: Local, healthCheckNodePort: 31053,
		ports: [{name: tcp, port: 53, targetPort: 8080}, {name: udp, port: 53, protocol: UDP, targetPort: 8080}]`,
	)
	w.PatchService("web", `{metadata: {annotations: {`+nlb+`healthcheck-port: "9090"}}}`)
	w.expectListeners("TCP_UDP:53 to 1 instance by TCP_UDP, checked by HTTP:31053",
		"TCP:80 to 2 ip by TCP, checked by TCP:9090", "TLS:443 to 2 ip by TCP, checked by TCP:9090")
	w.Event("web", "WaitingForMembers", "Service web")
	w.Must(cmp.Or(
		scene.Equal("the address", w.ServiceIs("dns", "Serving", ""), address),
		scene.Equal(
			"openings",
			w.openings(),
			"[tcp:443 192.0.2.0/24 tcp:53 0.0.0.0/0 tcp:80 192.0.2.0/24 udp:53 0.0.0.0/0]",
		),
	))

	w.DeleteService("web")
	w.PatchService("dns", "{spec: {type: ClusterIP}}")
	w.ServiceGone("web")
	w.Clean()
	imported, err := w.acm.ListCertificates(w.Context(), &acm.ListCertificatesInput{})
	w.Must(err)
	left := len(w.balancers()) + len(w.targetGroups()) + len(w.securityGroups()) + len(imported.CertificateSummaryList)
	w.Must(scene.Equal("what is left", left, 0))
	w.Hides("edge-secret-key", string(chain.Key))
	w.checkPolicy()
}
