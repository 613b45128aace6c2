package alb

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/model"
)

func matches() *rapid.Generator[model.Match] {
	return rapid.Custom(func(t *rapid.T) model.Match {
		pieces := rapid.SampledFrom([]string{"a", "/", "*", "?", "(", "é", " ", strings.Repeat("b", 60)})
		m := model.Match{
			Host: rapid.SampledFrom([]string{"", "a.com", "*.a.com", "intranet", strings.Repeat("a.", 70) + "com"}).
				Draw(t, "host"),
			Path: "/" + strings.Join(rapid.SliceOfN(pieces, 0, 10).Draw(t, "path"), ""),
			Type: rapid.SampledFrom([]model.PathType{model.PathExact, model.PathPrefix, ""}).Draw(t, "type"),
		}
		m.AnyDepth = m.Wildcard() && rapid.Bool().Draw(t, "any depth")
		fields := rapid.MapOfN(rapid.SampledFrom([]string{"a", "b", "c", "d"}), pieces, 0, 4)
		narrower := m
		narrower.Headers = model.NewFields(fields.Draw(t, "headers"))
		narrower.Query = model.NewFields(fields.Draw(t, "query"))
		// A front end makes an error of a host or a path that is refused, and drops any other match that is.
		if _, err := ruleOf(narrower); err == nil {
			return narrower
		}
		return m
	})
}

func TestEveryRuleIsWithinAWSsLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		route := model.Route{Match: matches().Draw(t, "match"), Backend: model.Backend{Pool: model.Unavailable.Key}}
		v, err := valueOf(config.Class{}, &model.LoadBalancer{Routes: []model.Route{route}})
		if err != nil || len(v.Rules) != 1 {
			t.Fatalf("got %+v, %v", v, err)
		}
		r := v.Rules["http_"+route.Key()]
		patterns := append(strings.Fields(r.Host), r.Paths...)
		for _, fields := range []map[string]string{r.Headers, r.Query} {
			for _, value := range fields {
				patterns = append(patterns, value)
			}
		}
		all := strings.Join(patterns, "")
		values := append(patterns, strings.Fields(r.HostRegex)...)
		if strings.Count(all, "*")+strings.Count(all, "?") > 5 || len(values) > 5 {
			t.Fatalf("too many wildcards or comparisons: %+v", r)
		}
		for _, value := range values {
			if len(value) > 128 {
				t.Fatalf("a value has %d characters: %+v", len(value), r)
			}
		}
	})
}

// withServices has a route for each of so many Services.
func withServices(prefix string, count int) *model.LoadBalancer {
	lb := &model.LoadBalancer{}
	for i := range count {
		key := fmt.Sprint(prefix, i)
		lb.Pools = append(lb.Pools, model.Pool{Key: key, Service: key})
		match := model.Match{Path: fmt.Sprint("/", i)}
		lb.Routes = append(lb.Routes, model.Route{Match: match, Backend: model.Backend{Pool: key}})
	}
	return lb
}

func TestAChangeNeedsRoomForItsStandbyRules(t *testing.T) {
	limits, serving := (&Driver{}).Limits(config.Class{}), withServices("a", 98)
	if err := limits.CheckQuota(serving, withServices("a", 99)); err != nil {
		t.Error(err)
	}
	if err := limits.CheckQuota(
		serving,
		withServices("a", 100),
	); !strings.Contains(
		fmt.Sprint(err),
		"needs 102 rules",
	) {
		t.Errorf("got %v", err)
	}
}

func TestTheQuotaOfTargetGroupsCannotBeRaised(t *testing.T) {
	class := config.Class{Variables: map[string]any{"quotas": map[string]any{"rules": 500, "target_groups": 500}}}
	if err := checkQuotas(class, withServices("a", 101)); !strings.Contains(fmt.Sprint(err), "does not raise") {
		t.Errorf("got %v", err)
	}
}
