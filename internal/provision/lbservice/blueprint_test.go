package lbservice

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/driver/alb"
	"hawser.dev/hawser/internal/provision/driver/openstack"
	"hawser.dev/hawser/internal/provision/manifest"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

const (
	configuration = `{cluster-name: c, terraform: {subnet-id: s, floating-network-id: n}, classes: {
  aws: {module: aws, variables: {subnet_ids: [subnet-a], drop_invalid_header_fields: false}},
  ovn: {terraform: {provider: ovn}}, own: {template: own}, private: {terraform: {internal-by-default: true}}}`
	ownTemplate = `{apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: hawser}, data: {main.tf:
  "variable \"ports\" {}\nvariable \"http\" {}\noutput \"lb_ip\" { value = \"192.0.2.1\" }"}}`

	web      = "ports: [{name: http, port: 80}]"
	db       = "ports: [{name: sql, port: 5432}]"
	dns      = "ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]"
	udp      = "ports: [{port: 53, protocol: UDP}]"
	group    = "hawser.dev/group: g, "
	internal = `service.beta.kubernetes.io/openstack-internal-load-balancer: "true"`
	arn      = "arn:aws:acm:eu-west-1:1:certificate/a"
)

// service writes "nlb/" and "os/" for the other controllers' prefixes.
func service(name, class, annotations, spec string) string {
	annotations = strings.NewReplacer("nlb/", nlb, "os/", openStack).Replace(annotations)
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}},
  spec: {type: LoadBalancer, loadBalancerClass: hawser.dev/%s, %s}}`, name, annotations, class, spec)
}

// balancer is one load balancer, which goes on to serve whatever is described.
type balancer struct {
	*testing.T
	policy string
	record state.Record
}

// apply returns the variables of the run as JSON, with the problems and any error after them.
func (b *balancer) apply(manifests ...string) string {
	b.Helper()
	cfg, _, err := config.Parse([]byte(configuration + b.policy + "}"))
	files := &manifest.Files{Namespace: "app"}
	if err == nil {
		err = files.Read(strings.NewReader(strings.Join(append(manifests, ownTemplate), "\n---\n")), "test")
	}
	if err != nil {
		b.Fatal(err)
	}
	r := &render.Renderer{
		Config: cfg, Namespace: "hawser",
		Drivers: []driver.Describer{&openstack.Driver{}, &alb.Driver{}, &alb.Driver{Network: true}},
	}
	var owners []*corev1.Service
	for _, svc := range manifest.All[corev1.Service](files) {
		owners = append(owners, &svc)
	}
	blueprint, problems, err := Blueprint(r, owners, files, &b.record)
	var rendering *render.Rendering
	if err == nil {
		rendering, err = r.Render(b.record.Identity, blueprint, files.Nodes)
	}
	if err != nil {
		return fmt.Sprint(problems, " error: ", err)
	}
	b.record.Blueprint, b.record.Serving, b.record.Outputs.IP = blueprint, model.Active(
		blueprint.LoadBalancer,
	), "192.0.2.1"
	values, _ := json.Marshal(rendering.Values)
	return fmt.Sprint(strings.ReplaceAll(string(values), `"`, ""), problems, rendering.Unused)
}

// expect looks for each text. One that starts with ! must be missing.
func expect(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if text, missing := strings.CutPrefix(text, "!"); strings.Contains(got, text) == missing {
			t.Errorf("%q is there: %t, in\n%s", text, missing, got)
		}
	}
}

func TestWhatOneServiceAsksFor(t *testing.T) {
	for name, c := range map[string]struct {
		class, annotations, spec string
		want                     []string
	}{
		"nothing else":                {"default", "", web, []string{"listeners:{tcp_80:{protocol:TCP", "floating_network_id:n", "}[] []"}},
		"a class that does not exist": {"dafault", "", web, []string{"no classes.dafault", "hawser.dev/default"}},
		"SCTP":                        {"default", "", "ports: [{port: 9, protocol: SCTP}]", []string{"error: nothing is built"}},
		"ranges as Kubernetes reads them": {
			"default", "", `loadBalancerSourceRanges: [" 10.1.2.3/8"], ` + web, []string{"port_sources:{tcp_80:[10.0.0.0/8]}"},
		},
		"ranges in two places": {
			"default", "hawser.dev/allowed-source-ranges: 0.0.0.0/0", "loadBalancerSourceRanges: [10.0.0.0/8], " + web,
			[]string{"error:", "spec.loadBalancerSourceRanges: it disagrees"},
		},
		"ranges on ovn":        {"ovn", "", "loadBalancerSourceRanges: [10.0.0.0/8], " + web, []string{"error:", "cannot limit"}},
		"ranges on a template": {"own", "", "loadBalancerSourceRanges: [10.0.0.0/8], " + web, []string{"error:", "would ignore"}},
		"a template":           {"own", "", dns, []string{"http:false", "udp_53:{pool:udp_web_53"}},
		"a slip in a key":      {"default", "hawser.dev/tls-secrets: web", web, []string{"error:", "write it as"}},
		"TLS on a port that it lacks": {
			"default", "hawser.dev/tls-ports: https", web, []string{"error:", "no such TCP port"},
		},
		"another cloud's certificate": {"default", "nlb/ssl-cert: " + arn, web, []string{"error:", "no certificate that this cloud takes"}},
		"a place that cannot be had":  {"default", "os/port-id: p", web, []string{"error:", "ignore-annotations"}},
		"what is meant for an Ingress": {
			"default", "alb.ingress.kubernetes.io/auth-type: oidc", web, []string{"floating_network_id:n", "}[] []"},
		},
		"Octavia's annotations": {
			"default", `os/subnet-id: other, os/floating-network-id: ext, os/connection-limit: "-1", os/hostname: a.example,
				os/health-monitor-delay: "9", os/timeout-client-data: "7000", os/proxy-protocol: v2`, web,
			[]string{"subnet_id:other", "floating_network_id:ext", "delay:9", "client_data:7000", "PROXYV2", "no effect: " + openStack + "hostname;"},
		},
		"a private address": {
			"default", internal, "loadBalancerIP: 10.0.0.9, " + web, []string{"fixed_address:10.0.0.9", "floating_ip:,"},
		},
		"IPv6 on Octavia": {"default", "", "ipFamilies: [IPv6], " + web, []string{"ip_version:6", "floating_network_id:,"}},
		"both families on Octavia": {
			"default", "", "ipFamilyPolicy: RequireDualStack, " + web, []string{"error:", "PreferDualStack"},
		},

		"an NLB":                   {"aws", "", web, []string{"80:{protocol:TCP", "target_type:ip", "internal:false", "}[] []"}},
		"its controller's default": {"aws", "nlb/nlb-target-type: instance", web, []string{"internal:true", "target_type:instance"}},
		"its annotations": {
			"aws", `nlb/type: external, nlb/scheme: internet-facing, nlb/eip-allocations: eipalloc-1, nlb/ssl-cert: "` + arn + `",
				nlb/backend-protocol: ssl, nlb/proxy-protocol: "*", nlb/attributes: load_balancing.cross_zone.enabled=false,
				nlb/healthcheck-protocol: HTTP, nlb/healthcheck-interval: "7",
				nlb/target-group-attributes: "preserve_client_ip.enabled=true"`, web,
			[]string{
				"internal:false", "allocations:[eipalloc-1]", "80:{protocol:TLS", "{protocol:TLS,port:80", "proxy_protocol:true",
				"cross_zone:false", "check_path:/", "interval:7", "preserve_client_ip:true", "}[] []",
			},
		},
		"an old way to say internal": {"aws", "nlb/internal: 0.0.0.0/0", web, []string{"internal:true"}},
		"a check at a port's name": {
			"aws", "nlb/healthcheck-port: b", "ports: [{name: a, port: 1}, {name: b, port: 2, targetPort: 15021}]",
			[]string{"check_port:15021", "!check_port:2"},
		},
		"a timeout that it lacks": {"aws", "hawser.dev/timeout-client-data: 1h", web, []string{"no effect"}},
		"a path where nodes are checked": {
			"default", "hawser.dev/monitor-path: /up", "externalTrafficPolicy: Local, " + web, []string{"no effect"},
		},
		"no node port on ovn": {"ovn", "", "allocateLoadBalancerNodePorts: false, " + web, []string{"allocateLoadBalancerNodePorts"}},
		"a redirect":          {"default", `hawser.dev/redirect-to-https: "true"`, web, []string{"error:", "only for an Ingress"}},
		"its security groups": {"aws", "nlb/security-groups: sg-1", web, []string{"error:", "ignore-annotations"}},
		"one address for it":  {"aws", "", "loadBalancerIP: 192.0.2.9, " + web, []string{"error:", "eip-allocations"}},
		"TCP and UDP on it":   {"aws", "", dns, []string{"listeners:{53:{protocol:TCP_UDP"}},
		"two ports behind one": {
			"aws", "", "ports: [{name: a, port: 53, targetPort: 1}, {name: b, port: 53, protocol: UDP, targetPort: 2}]",
			[]string{"error:", "the same targetPort"},
		},
		"UDP on both families": {"aws", "nlb/ip-address-type: dualstack", dns, []string{"IPv4 alone"}},
		"UDP on it":            {"aws", "", udp, []string{"target_type:instance", "check_port:10256"}},
		"UDP to its pods":      {"aws", "", "allocateLoadBalancerNodePorts: false, " + udp, []string{"error:", "healthcheck-port"}},
		"IPv6 on it":           {"aws", "", "ipFamilies: [IPv6], " + web, []string{"dual_stack:true", "ipv6:true"}},
		"affinity where it ends TLS": {
			"aws", "nlb/ssl-cert: " + arn, "sessionAffinity: ClientIP, " + web, []string{"sticky:false", "has no effect"},
		},
		"Local behind the PROXY protocol": {
			"aws", `nlb/nlb-target-type: instance, nlb/proxy-protocol: "*"`, "externalTrafficPolicy: Local, " + web,
			[]string{"check_protocol:TCP", "!check_port"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, (&balancer{T: t}).apply(service("web", c.class, c.annotations, c.spec)), c.want...)
		})
	}
}

func TestANewcomerChangesNothingForItsGroup(t *testing.T) {
	for name, newcomer := range map[string]string{
		"internal":                 service("db", "default", group+internal, db),
		"an address":               service("db", "default", group, "loadBalancerIP: 192.0.2.9, "+db),
		"another class":            service("db", "ovn", group, db),
		"another family":           service("db", "default", group, "ipFamilies: [IPv6], "+db),
		"unreadable":               service("db", "default", group+"hawser.dev/allowed-source-ranges: office", db),
		"ranges of another family": service("db", "default", group, `loadBalancerSourceRanges: ["2001:db8::/32"], `+db),
		"the same port":            service("db", "default", group, "loadBalancerSourceRanges: [10.0.0.0/8], "+web),
	} {
		t.Run(name, func(t *testing.T) {
			b, first := &balancer{T: t}, service("web", "default", group, "ports: [{port: 80, nodePort: 31000}]")
			before := strings.TrimSuffix(b.apply(first), "[] []")
			// It comes first, as an older Service does.
			expect(t, b.apply(newcomer, first), before+"[{db ")
			expect(t, b.apply(newcomer, first), before+"[{db ")
		})
	}
}

func TestAGroupStaysInternalWhenTheServiceThatSaidSoLeaves(t *testing.T) {
	b, second := &balancer{T: t}, service("db", "default", group, db)
	b.apply(service("web", "default", group+internal, web), second)
	expect(t, b.apply(second), "floating_network_id:,", "!tcp_80")
	expect(t, b.apply(second), "floating_network_id:,")
}

func TestAnUnreadableAnnotationOpensNothingAndStillLetsAPortClose(t *testing.T) {
	b, first := &balancer{T: t}, service("web", "default", group, web)
	b.apply(first, service("dns", "default", group+"hawser.dev/allowed-source-ranges: 10.0.0.0/8", dns))
	expect(t, b.apply(first, service("dns", "default", group+"hawser.dev/allowed-source-ranges: 10.0.0/8",
		"ports: [{name: tcp, port: 53}, {name: new, port: 54}]")),
		"port_sources:{tcp_53:[10.0.0.0/8]}", "!udp_53", "!tcp_54", "stay as they are")
}

func TestThePolicyLimitsWhatAServiceNames(t *testing.T) {
	for _, annotation := range []string{"nlb/ssl-cert: " + arn, "nlb/subnets: subnet-b", "nlb/eip-allocations: eipalloc-1"} {
		b := &balancer{T: t, policy: `, policy: {rules: [{namespaces: ["*"], pools: ["*"]}]}`}
		expect(t, b.apply(service("web", "aws", annotation, web)), "error:", "may not use")
		expect(t, b.apply(service("web", "aws", "nlb/subnets: subnet-a", web)), "!error:")
	}
}

func TestAKeyThatIsAlmostRightOpensNothing(t *testing.T) {
	for written, meant := range map[string]string{
		"hawser.dev/internal": "kubernetes.io/internal", "hawser.dev/scheme": "kubernetes.io/internal",
		"hawser.dev/tls": "hawser.dev/tls-secret", "hawser.io/tls-secret": "hawser.dev/tls-secret",
		"hawser.dev/tls-secret-name": "hawser.dev/tls-secret", "hawser.dev/certificate-arn": "certificate-arns",
		"terraform.ingress.kubernetes.io/tls-secret": "hawser.dev/tls-secret", "nlb/ssl-certs": "ssl-cert",
		"os/default-tls-container": "container-ref", "nlb/backend-protokol": "backend-protocol",
		"os/subnetid": "subnet-id", "nlb/subnet": "subnets", "nlb/sheme": "scheme",
		"service.beta.kubernetes.io/load-balancer-source-range": "source-ranges",
	} {
		got := (&balancer{T: t}).apply(service("web", "default", written+": x", web))
		_, failure, _ := strings.Cut(got, "error:")
		expect(t, failure, meant)
	}
	expect(t, (&balancer{T: t}).apply(service("web", "default", `hawser.dev/tls-secret: ""`, web)), "error:", "empty")
}

func TestAnAddressIsPrivateWhereverTheLoadBalancerIsInternal(t *testing.T) {
	named := "loadBalancerIP: 10.0.0.9, "
	expect(
		t,
		(&balancer{T: t}).apply(service("web", "private", "", named+web)),
		"fixed_address:10.0.0.9",
		"floating_ip:,",
	)
	got := (&balancer{T: t}).apply(
		service("web", "default", group+internal, named+web),
		service("db", "default", group, named+db),
	)
	expect(t, got, "tcp_5432", "}[] []")
}

func TestAServiceThatAsksForMoreThanItsGroupGivesIsClosed(t *testing.T) {
	const secure, policy = group + "nlb/ssl-cert: " + arn, ", nlb/ssl-negotiation-policy: ELBSecurityPolicy-"
	b, first := &balancer{T: t}, service("web", "aws", secure+policy+"2016-08", web)
	for _, asks := range []string{
		policy + "TLS13-1-3-2021-06", ", nlb/scheme: internal, hawser.dev/monitor-path: healthz", ", nlb/type: external",
	} {
		expect(t, b.apply(first, service("db", "aws", secure, db)), "5432:{")
		expect(t, b.apply(first, service("db", "aws", secure+asks, db)), "!5432:{", "is refused")
	}
}

func TestAnyServiceOfAGroupKeepsItsAddress(t *testing.T) {
	b, first := &balancer{T: t}, service("web", "default", group, web)
	expect(t, b.apply(first), "floating_ip:,")
	expect(t, b.apply(first, service("db", "default", group+`os/keep-floatingip: "true"`, db)), "floating_ip:192.0.2.1")
}
