package ingress

import (
	"strings"
	"testing"
)

func TestNoLoadBalancerIsBuiltWithoutARuleThatItsGroupHasInAnotherNamespace(t *testing.T) {
	stop := actionAnnotation("stop", `{"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403"}}`)
	blocker := func(order, path string) string {
		return withPaths("block", inGroup+stop+", "+albPrefix+"group.order: '"+order+"'", path+" @stop")
	}
	elsewhere := func(text string) string { return strings.Replace(text, "{name:", "{namespace: edge, name:", 1) }
	site, first := withPaths("site", inGroup, "a.test /* web"), blocker("-1", " /admin*")
	for name, c := range map[string]struct {
		manifests []string
		built     bool
	}{
		"a rule that comes first": {[]string{site, elsewhere(first)}, false},
		"a rule that comes last":  {[]string{site, elsewhere(blocker("1000", " /*"))}, true},
		"a rule for another host": {[]string{site, elsewhere(blocker("-1", "b.test /admin*"))}, true},
		"a rule that is repeated": {[]string{site, elsewhere(first), first}, true},
		"a group of Hawser's": {
			[]string{withPaths("site", inGroup+"hawser.dev/group: site", "a.test /* web"), elsewhere(first)}, true,
		},
	} {
		files, _, _ := readAll(t, c.manifests...)
		previews, err := Previews(renderer(t, withALB), files, "app/site")
		if err != nil {
			t.Fatal(err)
		}
		named := strings.Contains(strings.Join(previews[0].Warnings, "\n"), "edge/block")
		if built := previews[0].Err == nil; built != c.built || named == c.built {
			t.Errorf("%s: the error is %v, and the warnings are %q", name, previews[0].Err, previews[0].Warnings)
		}
	}
}
