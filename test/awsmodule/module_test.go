//go:build awsmodule

// Package awsmodule tests the AWS module with the real provider against moto. Run it with `make test-aws-module`.
package awsmodule

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/acm"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/provision/ingress"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/tofu"
	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

type world struct {
	*scene.Scene
	endpoint string
	recorder *recorder
	elb      *elb.Client
	ec2      *ec2.Client
	acm      *acm.Client
	s3       *s3.Client
	trust    *trustStores
	vpc      string
	// rewrites are the last ones that a rule was given.
	rewrites atomic.Value
	// subnets has their IDs by zone.
	subnets map[string]string
}

func newWorld(t *testing.T) *world {
	cluster, err := scene.StartCluster(true)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	w := &world{Scene: scene.New(t, cluster), recorder: &recorder{calls: map[call]bool{}}, trust: newTrustStores()}
	kubelet, err := cluster.StartKubelet(t.Context(), sandbox.KubeletOptions{})
	w.Must(err)
	_, err = kubelet.AddNode(t.Context(), sandbox.Node{})
	w.Must(err)

	binary, err := tool.Find("moto_server")
	w.Must(err)
	port, err := proc.FreePort()
	w.Must(err)
	moto, err := proc.Start(binary, []string{"-H", "127.0.0.1", "-p", fmt.Sprint(port)},
		sandbox.Environ("MOTO_EC2_LOAD_DEFAULT_AMIS=false"))
	w.Must(err)
	t.Cleanup(moto.Kill)
	w.Must(moto.Await(t.Context(), proc.Answers(http.DefaultClient, "http://"+proc.Loopback(port)+"/moto-api/")))
	front := httptest.NewServer(refusingToDeleteNamedGroups(
		w.trust.before(withExpressions(proc.Loopback(port), w.see), w.see),
		func(group string) bool { return len(w.rulesFrom(group)) > 0 },
	))
	t.Cleanup(front.Close)
	w.endpoint = front.URL
	cfg := aws.Config{
		Region:       "eu-west-1",
		BaseEndpoint: &w.endpoint,
		Credentials:  credentials.NewStaticCredentialsProvider("test", "test", ""),
	}
	w.elb, w.ec2 = elb.NewFromConfig(cfg), ec2.NewFromConfig(cfg)
	w.acm, w.s3 = acm.NewFromConfig(cfg), s3.NewFromConfig(cfg)

	vpc, err := w.ec2.CreateVpc(t.Context(), &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})
	w.Must(err)
	w.vpc, w.subnets = *vpc.Vpc.VpcId, map[string]string{}
	for zone, cidr := range map[string]string{"eu-west-1a": "10.0.0.0/17", "eu-west-1b": "10.0.128.0/17"} {
		subnet, err := w.ec2.CreateSubnet(t.Context(),
			&ec2.CreateSubnetInput{VpcId: vpc.Vpc.VpcId, CidrBlock: &cidr, AvailabilityZone: &zone})
		w.Must(err)
		w.subnets[zone] = *subnet.Subnet.SubnetId
	}
	// Hawser has no keys of its own here, so both the run and the bindings must use the class's.
	w.Env = []string{
		"AWS_ENDPOINT_URL=" + w.endpoint,
		"AWS_REGION=eu-west-1",
		"AWS_ACCESS_KEY_ID=",
		"AWS_SECRET_ACCESS_KEY=",
	}
	w.Config += fmt.Sprintf(`credentials: {edge: {aws: {credentials-file: %q}}}
classes:
  alb: {module: aws, credentials: edge, variables: {subnet_ids: [%s], health_check: {path: /healthz},
    trust_store_bucket: hawser-trust-stores-test}}
`, w.File("credentials", "[default]\naws_access_key_id="+hawsersKey+"\naws_secret_access_key=edge-secret-key\n"),
		strings.Join(slices.Sorted(maps.Values(w.subnets)), ", "))
	w.Apply(
		`{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: alb},
			spec: {controller: hawser.dev/ingress}}`,
	)
	return w
}

func (w *world) see(r *http.Request, body []byte) {
	w.recorder.see(r, body)
	form, _ := url.ParseQuery(string(body))
	var rewrites []string
	for key := range form {
		if rewrite, found := strings.CutSuffix(key, "RewriteConfig.Rewrites.member.1.Regex"); found {
			rewrites = append(rewrites, form.Get(key)+" "+form.Get(rewrite+"RewriteConfig.Rewrites.member.1.Replace"))
		}
	}
	if len(rewrites) > 0 {
		w.rewrites.Store(slices.Sorted(slices.Values(rewrites)))
	}
}

// callJSON is for the services whose SDK the project has no other use for.
func (w *world) callJSON(service, target, input string, output any) {
	request, err := http.NewRequest(http.MethodPost, w.endpoint, strings.NewReader(input))
	w.Must(err)
	request.Header.Set("X-Amz-Target", target)
	request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/eu-west-1/"+service+"/aws4_request")
	reply, err := http.DefaultClient.Do(request)
	w.Must(err)
	defer reply.Body.Close()
	w.Must(json.NewDecoder(reply.Body).Decode(output))
}

// certificate asks moto's ACM for one.
func (w *world) certificate(domain string) string {
	out, err := w.acm.RequestCertificate(w.Context(), &acm.RequestCertificateInput{DomainName: &domain})
	w.Must(err)
	return *out.CertificateArn
}

func (w *world) balancers() []elbtypes.LoadBalancer {
	out, err := w.elb.DescribeLoadBalancers(w.Context(), &elb.DescribeLoadBalancersInput{})
	w.Must(err)
	return out.LoadBalancers
}

func (w *world) targetGroups() []elbtypes.TargetGroup {
	out, err := w.elb.DescribeTargetGroups(w.Context(), &elb.DescribeTargetGroupsInput{})
	w.Must(err)
	return out.TargetGroups
}

func (w *world) securityGroups() []ec2types.SecurityGroup {
	out, err := w.ec2.DescribeSecurityGroups(w.Context(), &ec2.DescribeSecurityGroupsInput{})
	w.Must(err)
	return slices.DeleteFunc(out.SecurityGroups,
		func(g ec2types.SecurityGroup) bool { return *g.GroupName == "default" })
}

// rules describes each listener's rules in order. A target group is shown as its number of targets.
func (w *world) rules() (all []string, err error) {
	listeners, err := w.elb.DescribeListeners(w.Context(),
		&elb.DescribeListenersInput{LoadBalancerArn: w.balancers()[0].LoadBalancerArn})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(listeners.Listeners, func(a, b elbtypes.Listener) int { return int(*a.Port - *b.Port) })
	for _, l := range listeners.Listeners {
		rules, err := w.elb.DescribeRules(w.Context(), &elb.DescribeRulesInput{ListenerArn: l.ListenerArn})
		if err != nil {
			return nil, err
		}
		slices.SortFunc(rules.Rules, func(a, b elbtypes.Rule) int {
			return cmp.Compare(fmt.Sprintf("%7s", *a.Priority), fmt.Sprintf("%7s", *b.Priority))
		})
		for _, rule := range rules.Rules {
			var match []string
			for _, c := range rule.Conditions {
				if c.HostHeaderConfig != nil {
					match = slices.Concat(match, c.HostHeaderConfig.Values, c.HostHeaderConfig.RegexValues)
				} else if c.PathPatternConfig != nil {
					match = append(match, c.PathPatternConfig.Values...)
				}
			}
			action := string(rule.Actions[0].Type)
			if arn := rule.Actions[0].TargetGroupArn; arn != nil {
				health, err := w.elb.DescribeTargetHealth(w.Context(),
					&elb.DescribeTargetHealthInput{TargetGroupArn: arn})
				if err != nil {
					return nil, err
				}
				action = fmt.Sprint(len(health.TargetHealthDescriptions), " targets")
			}
			all = append(all, fmt.Sprint(*l.Port, " ", slices.Sorted(slices.Values(match)), " ", action))
		}
	}
	return all, nil
}

func (w *world) expectRules(want ...string) {
	w.Helper()
	w.Eventually(func() error {
		got, err := w.rules()
		return cmp.Or(err, scene.Equal("rules", strings.Join(got, "; "), strings.Join(want, "; ")))
	})
}

// editRecord changes the stored record of the Ingress web.
func (w *world) editRecord(edit func(*state.Record)) {
	var system corev1.Namespace
	w.Must(w.Cluster.Client.Get(w.Context(), client.ObjectKey{Name: "kube-system"}, &system))
	store := state.Store{
		Reader:    w.Cluster.Client,
		Writer:    w.Cluster.Client,
		Namespace: w.Home,
		Cluster:   string(system.UID),
	}
	record, err := store.Load(w.Context(), ingress.IDOf(w.Get("web")))
	w.Must(err)
	edit(record)
	w.Must(store.Save(w.Context(), record))
}

// taintTargetGroup records the target group as a run does that is interrupted while creating it.
func (w *world) taintTargetGroup(record *state.Record) {
	built, err := record.State()
	w.Must(err)
	arn := *w.targetGroups()[0].TargetGroupArn
	built.Forget(func(r tofu.Resource, _ tofu.Instance) bool { return r.Type == "aws_lb_target_group" })
	built.Add(tofu.Registry+"/hashicorp/aws", "aws_lb_target_group", "this", "http_one_80",
		tofu.Instance{"status": "tainted", "schema_version": 0, "attributes": map[string]any{"id": arn, "arn": arn}})
	w.Must(record.SetState(built))
}

func TestAnApplicationLoadBalancerFromCreateToDelete(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for name, replicas := range map[string]int32{"one": 1, "two": 2} {
		w.Put(sandbox.Deployment(w.Namespace, name, replicas))
		w.Put(sandbox.Service(w.Namespace, name))
	}
	w.Ingress("web",
		map[string]string{"hawser.dev/allowed-source-ranges": "192.0.2.0/24", scene.Legacy + "internal": "true"},
		"class alb", "foo.com Prefix /a one")
	w.Patch("web", map[string]any{"spec": map[string]any{"tls": []any{map[string]any{"hosts": []string{"foo.com"}}}}})
	w.Start()
	w.Event("web", "InvalidConfiguration", "hawser.dev/certificate-arns")
	w.Must(scene.Equal("load balancers without a certificate", len(w.balancers()), 0))

	// Killed while the provider waits for the load balancer, which is then in no state.
	w.Annotate("web",
		map[string]any{"hawser.dev/certificate-arns": w.certificate("foo.com") + "," + w.certificate("bar.org")})
	w.Eventually(func() error {
		return scene.Equal("load balancers and target groups", []int{len(w.balancers()), len(w.targetGroups())},
			"[1 1]")
	})
	w.Hawser.Kill()
	w.editRecord(w.taintTargetGroup)
	w.Start()
	address, lb := w.Address("web"), w.balancers()
	w.expectRules("80 [/a /a/* foo.com] 1 targets", "80 [] fixed-response", "443 [/a /a/* foo.com] 1 targets",
		"443 [] fixed-response")
	groups := w.securityGroups()
	w.Must(cmp.Or(
		scene.Equal("load balancers", []any{len(lb), *lb[0].DNSName, lb[0].Scheme}, []any{1, address, "internal"}),
		scene.Equal("a name that other clusters would have too",
			strings.Contains(*lb[0].LoadBalancerName, ingress.IDOf(w.Get("web"))), false),
		scene.Equal("security groups",
			[]any{len(groups), len(groups[0].IpPermissions), *groups[0].IpPermissions[0].IpRanges[0].CidrIp},
			"[1 2 192.0.2.0/24]"),
		scene.Equal("target groups", []any{len(w.targetGroups()), *w.targetGroups()[0].HealthCheckPath},
			"[1 /healthz]"),
	))

	w.Patch(
		"web",
		map[string]any{
			"metadata": map[string]any{"annotations": map[string]string{"hawser.dev/redirect-to-https": "true"}},
			"spec":     scene.Spec("default two", "foo.com Prefix /a two", "*.foo.com Exact /b two"),
		},
	)
	w.expectRules("80 [/.well-known/acme-challenge/*] 2 targets", "80 [] redirect",
		"443 [/a /a/* foo.com] 2 targets", `443 [/b ^[^.]+\.foo\.com\.?(:[0-9]+)?$] 2 targets`,
		"443 [] 2 targets")
	w.Event("web", "WaitingForMembers", "Service two")
	// Drift cannot be checked here: moto drops the extra certificates of a listener that is modified.

	w.Delete("web")
	w.Gone("web")
	w.Clean()
	w.Must(scene.Equal("what is left", len(w.balancers())+len(w.targetGroups())+len(w.securityGroups()), 0))
	w.Hides("edge-secret-key")
	w.checkPolicy()
}
