//go:build awsmodule

package awsmodule

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

func describeConditions(conditions []elbtypes.RuleCondition) (all []string) {
	for _, c := range conditions {
		switch {
		case c.HostHeaderConfig != nil:
			all = append(all, c.HostHeaderConfig.Values...)
		case c.PathPatternConfig != nil:
			all = slices.Concat(all, c.PathPatternConfig.Values, c.PathPatternConfig.RegexValues)
		case c.HttpRequestMethodConfig != nil:
			all = append(all, c.HttpRequestMethodConfig.Values...)
		case c.HttpHeaderConfig != nil:
			all = append(all, *c.HttpHeaderConfig.HttpHeaderName+":"+strings.Join(c.HttpHeaderConfig.RegexValues, ","))
		case c.QueryStringConfig != nil:
			all = append(all, "?"+*c.QueryStringConfig.Values[0].Key+"="+*c.QueryStringConfig.Values[0].Value)
		}
	}
	slices.Sort(all)
	return all
}

// describeAction shows a target group as its number of targets.
func (w *world) describeAction(action elbtypes.Action) string {
	targets := func(group *string) int {
		health, err := w.elb.DescribeTargetHealth(w.Context(), &elb.DescribeTargetHealthInput{TargetGroupArn: group})
		w.Must(err)
		return len(health.TargetHealthDescriptions)
	}
	switch to := action.RedirectConfig; {
	case to != nil:
		return fmt.Sprintf("%s %s://%s:%s%s", to.StatusCode, *to.Protocol, *to.Host, *to.Port, aws.ToString(to.Path))
	case action.FixedResponseConfig != nil:
		return *action.FixedResponseConfig.StatusCode + " " + *action.FixedResponseConfig.MessageBody
	case action.TargetGroupArn != nil:
		return fmt.Sprint(targets(action.TargetGroupArn), " targets")
	}
	var shares []string
	for _, group := range action.ForwardConfig.TargetGroups {
		shares = append(shares, fmt.Sprint(targets(group.TargetGroupArn), " targets at ", *group.Weight))
	}
	slices.Sort(shares)
	return strings.Join(shares, ", ")
}

// expectActions waits until the rules of all listeners, but for their default ones, are these in this order.
func (w *world) expectActions(want ...string) {
	w.Helper()
	w.Eventually(func() error {
		listeners, err := w.elb.DescribeListeners(w.Context(),
			&elb.DescribeListenersInput{LoadBalancerArn: w.balancers()[0].LoadBalancerArn})
		w.Must(err)
		byPriority := map[int]string{} // Listeners can have the same priority, and then go by port.
		for _, l := range listeners.Listeners {
			rules, err := w.elb.DescribeRules(w.Context(), &elb.DescribeRulesInput{ListenerArn: l.ListenerArn})
			w.Must(err)
			for _, rule := range rules.Rules {
				if priority, err := strconv.Atoi(*rule.Priority); err == nil {
					byPriority[priority<<16+int(*l.Port)] = fmt.Sprint(
						*l.Port,
						describeConditions(rule.Conditions),
						" ",
						w.describeAction(rule.Actions[0]),
					)
				}
			}
		}
		var got []string
		for _, priority := range slices.Sorted(maps.Keys(byPriority)) {
			got = append(got, byPriority[priority])
		}
		return scene.Equal("rules", strings.Join(got, "; "), strings.Join(want, "; "))
	})
}

func TestAGatewayFromCreateToDelete(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Args = append(w.Args, "--gateway-api")
	w.ApplyAPI("GatewayClass", "alb", "{controllerName: hawser.dev/gateway}")
	for name, replicas := range map[string]int32{"one": 1, "two": 2} {
		w.Put(sandbox.Deployment(w.Namespace, name, replicas))
		w.Put(sandbox.Service(w.Namespace, name))
	}
	w.ApplyAPI("Gateway", "edge", fmt.Sprintf(`{gatewayClassName: alb, listeners: [
		{name: http, protocol: HTTP, port: 80},
		{name: https, protocol: HTTPS, port: 8443, hostname: "*.foo.com",
			tls: {options: {hawser.dev/certificate-arns: "%s,%s"}}},
		{name: tcp, protocol: TCP, port: 5432}]}`, w.certificate("*.foo.com"), w.certificate("a.b.foo.com")))
	w.ApplyAPI("HTTPRoute", "to-https", `{parentRefs: [{name: edge, sectionName: http}],
		rules: [{filters: [{type: RequestRedirect, requestRedirect: {scheme: https, port: 8443}}]}]}`)
	w.ApplyAPI("TCPRoute", "db", "{parentRefs: [{name: edge}], rules: [{backendRefs: [{name: one, port: 80}]}]}")
	shop := func(one, two int) {
		w.ApplyAPI("HTTPRoute", "shop", fmt.Sprintf(`{parentRefs: [{name: edge, sectionName: https}], rules: [
			{backendRefs: [{name: one, port: 80, weight: %d}, {name: two, port: 80, weight: %d}]},
			{matches: [{method: PUT, headers: [{name: Track, value: new}], queryParams: [{name: v, value: "2"}]}],
				backendRefs: [{name: two, port: 80}]},
			{matches: [{path: {type: RegularExpression, value: '/v\d+'},
				headers: [{name: Cookie, type: RegularExpression, value: '.*a=b.*'}]}], backendRefs: [{name: one, port: 80}]},
			{matches: [{path: {type: Exact, value: /gone}}], backendRefs: [{name: gone, port: 80}]}]}`, one, two))
	}
	expect := func(split string) {
		w.Helper()
		w.expectActions(
			"80 [/*] HTTP_302 HTTPS://#{host}:8443/#{path}",
			"8443 [*.foo.com /gone] 500 Internal Server Error",
			"8443 [*.foo.com ^/v[0-9]+$ cookie:^.*a=b.*$] 1 targets",
			"8443 [*.foo.com /* ?v=2 PUT track:^new$] 2 targets",
			"8443 [*.foo.com /*] "+split,
		)
	}
	shop(90, 10)
	w.Start()

	address := w.Programmed("edge")
	expect("1 targets at 90, 2 targets at 10")
	w.HasCondition("Gateway", "edge", "Accepted=True/ListenersNotValid", "tcp Accepted=False/UnsupportedProtocol")
	w.HasCondition(
		"TCPRoute",
		"db",
		"Accepted=False/NotAllowedByListeners: listener tcp is not accepted: an Application",
	)
	plans := w.Runs("plan")
	shop(1_000, 3_000)
	expect("1 targets at 333, 2 targets at 999")
	w.Must(cmp.Or(
		scene.Equal("the address", address, *w.balancers()[0].DNSName),
		scene.Equal("runs for a canary step", w.Runs("plan")-plans, 0),
	))
	w.Settled()

	// moto does not keep a rule's transforms, so these come after the check for drift, and the request shows them.
	w.HTTPRoute("inner", "edge", `{matches: [{path: {value: /api}}], backendRefs: [{name: one, port: 80}],
		filters: [{type: URLRewrite, urlRewrite: {hostname: inner.test, path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}]}`)
	w.Eventually(func() error {
		return scene.Equal("the rewrites", w.rewrites.Load(), "[^.*$ inner.test ^/api/?(.*)$ /$1]")
	})

	w.DeleteAPI("Gateway", "edge")
	w.Clean()
	w.Must(scene.Equal("what is left", len(w.balancers())+len(w.targetGroups())+len(w.securityGroups()), 0))
}
