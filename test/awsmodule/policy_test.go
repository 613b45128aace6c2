//go:build awsmodule

package awsmodule

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// hawsersKey is the access key of the class, which tells Hawser's calls from the test's.
const hawsersKey = "edge"

// call is one of Hawser's or the provider's. resource is empty if the request names no ARN.
type call struct{ action, resource string }

type recorder struct {
	mu    sync.Mutex
	calls map[call]bool
}

var credential = regexp.MustCompile(`Credential=` + hawsersKey + `/[^/]+/[^/]+/([^/]+)/`)

func (r *recorder) see(request *http.Request, body []byte) {
	service := credential.FindStringSubmatch(request.Header.Get("Authorization"))
	form, _ := url.ParseQuery(string(body))
	if service == nil {
		return
	}
	c := call{action: service[1] + ":" + form.Get("Action")}
	if _, action, isJSON := strings.Cut(request.Header.Get("X-Amz-Target"), "."); isJSON && service[1] == "acm" {
		var input struct{ CertificateArn string }
		_ = json.Unmarshal(body, &input) // moto reports a body that is none.
		c = call{"acm:" + action, input.CertificateArn}
	}
	if service[1] == "s3" {
		c = call{"s3:" + request.URL.Query().Get("x-id"), "arn:aws:s3:::" + request.URL.Path[1:]}
	}
	for _, key := range []string{
		"ResourceArns.member.1", "TargetGroupArn", "LoadBalancerArn", "ListenerArn", "RuleArn", "TrustStoreArn",
	} {
		if form.Has(key) {
			c.resource = form.Get(key)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls[c] = true
}

// patterns is a policy's string, or list of them.
type patterns []string

func (p *patterns) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(p))
}

func (p patterns) match(text string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").
			MatchString(text)
	})
}

type statement struct{ Action, Resource patterns }

// checkPolicy compares actions and ARNs. It does not evaluate conditions.
func (w *world) checkPolicy() {
	text, err := os.ReadFile("../../examples/iam/ingress.json")
	w.Must(err)
	var policy struct{ Statement []statement }
	w.Must(json.Unmarshal(text, &policy))
	allows := func(c call) bool {
		return slices.ContainsFunc(policy.Statement, func(s statement) bool {
			return s.Action.match(c.action) && (c.resource == "" || s.Resource.match(c.resource))
		})
	}
	w.recorder.mu.Lock()
	defer w.recorder.mu.Unlock()
	for c := range w.recorder.calls {
		if !allows(c) {
			w.Errorf("the policy does not allow %+v", c)
		}
	}
	if !w.recorder.calls[call{action: "elasticloadbalancing:CreateLoadBalancer"}] {
		w.Errorf("the provider's calls were not seen: %v", w.recorder.calls)
	}
	const group = "arn:aws-cn:elasticloadbalancing:cn-north-1:111111111111:targetgroup/"
	if !allows(call{"elasticloadbalancing:RegisterTargets", group + "hawser-1/2"}) ||
		allows(call{"elasticloadbalancing:DeleteTargetGroup", group + "theirs/2"}) {
		w.Error("the policy should cover Hawser's groups in every partition, and no others")
	}
}
