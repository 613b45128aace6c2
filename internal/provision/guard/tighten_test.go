package guard

import (
	"fmt"
	"strings"
	"testing"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/model"
)

func TestAHeldPlanNarrowsTheSourcesAndNeverWidensThem(t *testing.T) {
	for _, c := range []struct{ applied, key, value, want string }{
		{"", annotation.IngressInternal, "true", fmt.Sprint(privateRanges)},
		{"10.1.0.0/16 192.0.2.0/24", albPrefix + "scheme", "internal", "[10.1.0.0/16]"},
		{"192.0.2.0/24", annotation.IngressInternal, "true", fmt.Sprint(noSource)},
		{"", albPrefix + "target-type", "ip", "[]"},
		{"", annotation.IngressSourceRanges, "192.0.2.0/24", "[192.0.2.0/24]"},
		{"192.0.2.0/25", annotation.IngressSourceRanges, "192.0.2.0/24", "[192.0.2.0/25]"},
	} {
		wanted, _ := Settings([]Subject{{Kind: Ingress, Annotations: map[string]string{c.key: c.value}}}, nil, false)
		first := Tighten(model.Settings{SourceRanges: strings.Fields(c.applied)}, wanted)
		second := Tighten(model.Settings{SourceRanges: first}, wanted)
		if fmt.Sprint(first) != c.want || fmt.Sprint(second) != c.want {
			t.Errorf("%+v: got %v, and then %v", c, first, second)
		}
	}
}
