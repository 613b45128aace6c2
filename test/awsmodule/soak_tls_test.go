//go:build awsmodule && soak

package awsmodule

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/acm"
	acmtypes "github.com/aws/aws-sdk-go-v2/service/acm/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"

	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

const bucket = "hawser-trust-stores-test"

// onListener waits until the listener of a port passes a check.
func (w *world) onListener(port int32, check func(elbtypes.Listener) error) (found elbtypes.Listener) {
	w.Helper()
	w.Eventually(func() error {
		for _, lb := range w.balancers() {
			out, err := w.elb.DescribeListeners(
				w.Context(),
				&elb.DescribeListenersInput{LoadBalancerArn: lb.LoadBalancerArn},
			)
			w.Must(err)
			for _, found = range out.Listeners {
				if *found.Port == port {
					return check(found)
				}
			}
		}
		return fmt.Errorf("nothing listens on port %d", port)
	})
	return found
}

// presents waits until ACM has this chain as a port's default certificate, and returns its ARN.
func (w *world) presents(port int32, chain certs.Chain) string {
	w.Helper()
	return *w.onListener(port, func(l elbtypes.Listener) error {
		got, err := w.acm.GetCertificate(w.Context(), &acm.GetCertificateInput{CertificateArn: l.Certificates[0].CertificateArn})
		if err != nil {
			return err
		}
		return cmp.Or(scene.Equal("the certificate", *got.Certificate, string(chain.Leaf)),
			scene.Equal("its chain has the intermediate",
				strings.Contains(*got.CertificateChain, string(chain.Intermediate)), true))
	}).Certificates[0].CertificateArn
}

// importChain puts a certificate into ACM, as an administrator would.
func (w *world) importChain(chain certs.Chain, tags ...acmtypes.Tag) string {
	out, err := w.acm.ImportCertificate(
		w.Context(),
		&acm.ImportCertificateInput{
			Certificate:      chain.Leaf,
			CertificateChain: chain.Intermediate,
			PrivateKey:       chain.Key,
			Tags:             tags,
		},
	)
	w.Must(err)
	return *out.CertificateArn
}

func (w *world) expectInACM(arns ...string) {
	w.Helper()
	w.Eventually(func() error {
		out, err := w.acm.ListCertificates(w.Context(), &acm.ListCertificatesInput{})
		w.Must(err)
		var got []string
		for _, c := range out.CertificateSummaryList {
			got = append(got, *c.CertificateArn)
		}
		return scene.Equal("what ACM has", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(arns)))
	})
}

// storesNoKey looks into the record, which has OpenTofu's state.
func (w *world) storesNoKey(chain certs.Chain) {
	w.Helper()
	zipped, err := gzip.NewReader(bytes.NewReader(w.States()[0].Data["record.json.gz"]))
	w.Must(err)
	text, err := io.ReadAll(zipped)
	w.Must(cmp.Or(err, scene.Equal("the state is there", bytes.Contains(text, []byte("aws_lb_listener")), true),
		scene.Equal("it has the key", bytes.Contains(text, bytes.Split(chain.Key, []byte("\n"))[1]), false)))
	w.Hides(string(chain.Key))
}

func TestSoakASecretIsImportedRenewedInPlaceAndRemoved(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Put(sandbox.Deployment(w.Namespace, "one", 1))
	w.Put(sandbox.Service(w.Namespace, "one"))
	theirs := w.importChain(certs.Issue(t, "bar.org", certs.RSAPKCS1))
	w.Ingress(
		"web",
		map[string]string{"hawser.dev/redirect-to-https": "true"},
		"class alb",
		"foo.com Prefix / one",
		"tls foo",
	)
	w.Start()
	t.Log("an ACME challenge can be answered before there is a certificate")
	w.Address("web")
	w.expectRules("80 [/.well-known/acme-challenge/* foo.com] 1 targets", "80 [] redirect")

	first := w.Certificate("foo", "foo.com", certs.RSAPKCS1)
	arn := w.presents(443, first)
	w.Logged("run finished", 2)
	w.storesNoKey(first)

	t.Log("an import that a kill kept out of the record is found by its tags")
	w.Hawser.Kill()
	w.editRecord(func(record *state.Record) {
		for slot := range record.ACM {
			record.ACM[slot] = state.ImportedCertificate{}
		}
		record.Fingerprint = ""
	})
	w.Start()
	w.Logged("run finished", 1)
	w.expectInACM(theirs, arn)

	t.Log("a renewal keeps the ARN, and takes no run")
	runs := w.Runs("apply")
	renewed := w.Certificate("foo", "foo.com", certs.RSAPKCS8)
	w.Must(cmp.Or(scene.Equal("the ARN", w.presents(443, renewed), arn), scene.Equal("runs", w.Runs("apply"), runs)))

	t.Log("ACM takes no other type of key in place")
	elliptic := w.Certificate("foo", "foo.com", certs.ECDSASEC1)
	w.expectInACM(theirs, w.presents(443, elliptic))
	w.Must(scene.Equal("the same ARN", w.presents(443, elliptic) == arn, false))
	w.storesNoKey(elliptic)

	w.Delete("web")
	w.Gone("web")
	w.expectInACM(theirs)
	w.Clean()
	w.checkPolicy()
}

func TestSoakCertificatesAreFoundByHostWithinThePolicy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Put(sandbox.Deployment(w.Namespace, "one", 1))
	w.Put(sandbox.Service(w.Namespace, "one"))
	wildcard := certs.Issue(t, "*.foo.com", certs.ECDSASEC1)
	allowed := w.importChain(wildcard)
	// These would be the better ones for their hosts.
	forbidden := []string{
		w.importChain(
			certs.Issue(t, "shop.foo.com", certs.RSAPKCS1),
		),
		w.importChain(certs.Issue(t, "bar.org", certs.RSAPKCS1)),
	}
	neighbours := w.importChain(certs.Issue(t, "a.b.foo.com", certs.ECDSASEC1),
		acmtypes.Tag{Key: new("hawser.dev/owner"), Value: new("hawser:another:one")})
	w.Config += fmt.Sprintf(`policy: {rules: [{namespaces: ["*"], pools: ["*"], credentials: [edge], sources: ["*"],
  certificates: [%q]}]}
`, allowed)
	w.Ingress(
		"web",
		map[string]string{
			alb + "listen-ports":          `[{"HTTPS": 443}]`,
			alb + "mutual-authentication": `[{"port": 443, "mode": "verify", "trustStore": "partners", "ignoreClientCertificateExpiry": true}]`,
		},
		"class alb",
		"shop.foo.com Prefix / one",
		"bar.org Prefix / one",
		"a.b.foo.com Prefix / one",
	)
	store, err := w.elb.CreateTrustStore(w.Context(), &elb.CreateTrustStoreInput{
		Name: new("partners"), CaCertificatesBundleS3Bucket: new("theirs"), CaCertificatesBundleS3Key: new("ca.pem"),
	})
	w.Must(err)
	w.Start()
	w.Event("web", "InvalidCertificate", "may not use the certificate "+forbidden[1])
	w.Event("web", "InvalidCertificate", "host a.b.foo.com: ACM has no issued certificate")
	w.Address("web")
	w.presents(443, wildcard)
	w.onListener(443, func(l elbtypes.Listener) error {
		all, err := w.elb.DescribeListenerCertificates(w.Context(),
			&elb.DescribeListenerCertificatesInput{ListenerArn: l.ListenerArn})
		w.Must(err)
		clients := l.MutualAuthentication
		return cmp.Or(
			scene.Equal("a forbidden certificate", slices.ContainsFunc(all.Certificates,
				func(c elbtypes.Certificate) bool { return *c.CertificateArn != allowed }), false),
			scene.Equal(
				"the clients",
				[]any{*clients.Mode, *clients.TrustStoreArn, *clients.IgnoreClientCertificateExpiry},
				[]any{"verify", *store.TrustStores[0].TrustStoreArn, true},
			),
		)
	})

	w.Delete("web")
	w.Gone("web")
	w.expectInACM(append(forbidden, allowed, neighbours)...)
	w.Must(scene.Equal("trust stores", len(w.trust.bundles()), 1))
	w.checkPolicy()
}

// trusts waits until port 443 checks clients against just this CA.
func (w *world) trusts(chain certs.Chain) {
	w.Helper()
	w.onListener(443, func(l elbtypes.Listener) error {
		key := w.trust.bundles()[aws.ToString(l.MutualAuthentication.TrustStoreArn)]
		if *l.MutualAuthentication.Mode != "verify" || key == "" {
			return errors.New("the listener has no trust store")
		}
		object, err := w.s3.GetObject(w.Context(), &s3.GetObjectInput{Bucket: new(bucket), Key: &key})
		if err != nil {
			return err
		}
		defer object.Body.Close()
		text, err := io.ReadAll(object.Body)
		return cmp.Or(err, scene.Equal("the CA", string(text), string(chain.Root)))
	})
}

func (w *world) expectStores(count int) {
	w.Helper()
	w.Eventually(func() error {
		files, err := w.s3.ListObjectsV2(w.Context(), &s3.ListObjectsV2Input{Bucket: new(bucket)})
		w.Must(err)
		return scene.Equal(
			"trust stores and files",
			[]int{len(w.trust.bundles()), len(files.Contents)},
			[]int{count, count},
		)
	})
}

func TestSoakAGatewayChecksClientsAndSpeaksTLSToBackends(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, err := w.s3.CreateBucket(w.Context(), &s3.CreateBucketInput{
		Bucket: new(
			bucket,
		),
		CreateBucketConfiguration: &s3types.CreateBucketConfiguration{LocationConstraint: "eu-west-1"},
	})
	w.Must(err)
	w.Args = append(w.Args, "--gateway-api")
	w.ApplyAPI("GatewayClass", "alb", "{controllerName: hawser.dev/gateway}")
	w.Put(sandbox.Deployment(w.Namespace, "one", 1))
	w.Put(sandbox.Service(w.Namespace, "one"))
	alice, bob := certs.Issue(t, "alice", certs.ECDSASEC1), certs.Issue(t, "bob", certs.ECDSASEC1)
	w.ConfigMap(w.Namespace, "ca", map[string]string{"ca.crt": string(alice.Root)})
	imported, found := w.Certificate("foo", "foo.com", certs.ECDSASEC1), certs.Issue(t, "bar.org", certs.RSAPKCS1)
	theirs := w.importChain(found)
	const refs = `caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]`
	w.ApplyAPI("Gateway", "edge", fmt.Sprintf(`{gatewayClassName: alb, tls: {frontend: {default: {validation: {%s}},
		perPort: [{port: 8443, tls: {validation: {%[1]s, mode: AllowInsecureFallback}}}]}}, listeners: [
		{name: foo, protocol: HTTPS, port: 443,
			tls: {certificateRefs: [{name: foo}], options: {hawser.dev/tls-min-version: "1.3"}}},
		{name: bar, protocol: HTTPS, port: 8443, hostname: bar.org}]}`, refs))
	policy := func(verify string) {
		w.ApplyAPI("BackendTLSPolicy", "tls", fmt.Sprintf(`{targetRefs: [{group: "", kind: Service, name: one}],
			validation: {hostname: one.test, %s}, options: {hawser.dev/verify: %s}}`, refs, verify))
	}
	policy("ca")
	w.HTTPRoute("shop", "edge", "{backendRefs: [{name: one, port: 80}]}")
	w.Start()
	w.Programmed("edge")
	w.HasCondition("Gateway", "edge", "InsecureFrontendValidationMode=True")
	w.HasCondition("BackendTLSPolicy", "tls", "Accepted=False/Invalid: an ALB does not check")
	w.Must(scene.Equal("target groups", len(w.targetGroups()), 0))
	w.presents(443, imported)
	w.presents(8443, found)
	w.trusts(alice)
	has := func(port int32, want string) {
		t.Helper()
		w.onListener(port, func(l elbtypes.Listener) error {
			return scene.Equal(
				"the listener",
				*l.SslPolicy+" "+*l.MutualAuthentication.Mode,
				"ELBSecurityPolicy-TLS13-"+want,
			)
		})
	}
	has(443, "1-3-2021-06 verify")
	has(8443, "1-2-2021-06 passthrough")

	policy("none")
	w.ConfigMap(w.Namespace, "ca", map[string]string{"ca.crt": string(bob.Root)})
	w.trusts(bob)
	w.expectStores(1)
	w.HasCondition("BackendTLSPolicy", "tls", "Accepted=True")
	w.Eventually(func() error {
		return scene.Equal("target groups", w.describeGroups(), "[HTTPS HTTP1 ip HTTPS/healthz]")
	})

	w.PatchAPI("Gateway", "edge", `[{"op": "remove", "path": "/spec/tls/frontend/default/validation"},
		{"op": "remove", "path": "/spec/listeners/0/tls/options"}]`)
	has(443, "1-2-2021-06 off")
	w.expectStores(0)
	w.PatchAPI("Gateway", "edge", `[{"op": "add", "path": "/spec/tls/frontend/default/validation",
		"value": {"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "ca"}]}}]`)
	w.trusts(bob)
	w.DeleteAPI("Gateway", "edge")
	w.expectStores(0)
	w.expectInACM(theirs)
	w.checkPolicy()
}
