package docs

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

type statement struct {
	Action    []string
	Condition map[string]map[string]string
}

func statements(t *testing.T, file string) []statement {
	t.Helper()
	var policy struct{ Statement []statement }
	if err := json.Unmarshal([]byte(read(t, file)), &policy); err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	return policy.Statement
}

func actions(t *testing.T, file string) (all []string) {
	t.Helper()
	for _, s := range statements(t, file) {
		all = append(all, s.Action...)
	}
	return all
}

func TestIAMExamplesFitEveryPartition(t *testing.T) {
	fixed := regexp.MustCompile(`"arn:[^*][^"]*"`)
	for _, file := range filesIn(t, "examples/iam") {
		for _, arn := range fixed.FindAllString(read(t, file), -1) {
			t.Errorf("%s has %s; start it with arn:*:", file, arn)
		}
	}
}

func TestIAMExamplesHaveTheEC2ReadsThatAWSLists(t *testing.T) {
	listed := map[string][]string{
		"elasticloadbalancing:RegisterTargets": {
			"ec2:DescribeInstances", "ec2:DescribeInternetGateways", "ec2:DescribeSubnets", "ec2:DescribeVpcs",
		},
		"elasticloadbalancing:CreateLoadBalancer": {"ec2:DescribeAddresses"},
	}
	for _, file := range filesIn(t, "examples/iam") {
		// This one leaves them out, so that the check can tell whether AWS asks for them.
		if path.Base(file) == "test-aws.json" {
			continue
		}
		allowed := actions(t, file)
		for _, action := range allowed {
			for _, needed := range listed[action] {
				if !slices.Contains(allowed, needed) {
					t.Errorf("%s allows %s without %s", file, action, needed)
				}
			}
		}
	}
}

func TestTheRecommendedPolicyWritesOnlyToGroupsThatOptIn(t *testing.T) {
	var writes []string
	for _, s := range statements(t, "examples/iam/recommended.json") {
		for _, action := range s.Action {
			if strings.Contains(action, ":Describe") {
				continue
			}
			writes = append(writes, action)
			if s.Condition["StringEquals"]["elasticloadbalancing:ResourceTag/hawser"] != "allowed" {
				t.Errorf("%s does not depend on the tag hawser=allowed", action)
			}
		}
	}
	if len(writes) != 2 {
		t.Errorf("the writes are %q, want registering and deregistering", writes)
	}
}

func TestTheGuidesLeadWithTheRecommendedPolicy(t *testing.T) {
	example := regexp.MustCompile(`examples/iam/[a-z-]+\.json`)
	for _, page := range []string{"docs/guides/install.md", "docs/guides/iam.md"} {
		text := read(t, page)
		if first := example.FindString(text); path.Base(first) != "recommended.json" {
			t.Errorf("the first policy in %s is %q", page, first)
		}
		if !strings.Contains(text, "hawser=allowed") {
			t.Errorf("%s does not name the tag", page)
		}
	}
}
