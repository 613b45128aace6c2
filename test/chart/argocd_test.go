package chart

import (
	"testing"

	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/status"
	"hawser.dev/hawser/internal/problem"
)

func toLua(l *lua.LState, value any) lua.LValue {
	table := l.NewTable()
	switch value := value.(type) {
	case string:
		return lua.LString(value)
	case bool:
		return lua.LBool(value)
	case int64:
		return lua.LNumber(value)
	case []any:
		for _, item := range value {
			table.Append(toLua(l, item))
		}
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, toLua(l, item))
		}
	default:
		return lua.LNil
	}
	return table
}

func TestArgoCDHealth(t *testing.T) {
	for name, c := range map[string]struct {
		report          *engine.Report
		suspend         bool
		health, message string
	}{
		"new": {health: "Progressing", message: "Hawser has not seen this version yet"},
		"edited": {
			report: &engine.Report{Generation: 1},
			health: "Progressing", message: "Hawser has not seen this version yet",
		},
		"ready": {
			report: &engine.Report{Generation: 2},
			health: "Healthy", message: "the Service has no ready targets",
		},
		"dead": {
			report: &engine.Report{Generation: 2, Serving: v1beta1.ServingNoHealthyTarget},
			health: "Degraded", message: "none of its wanted targets passes the load balancer's health check",
		},
		"waiting": {
			report: &engine.Report{Generation: 2, Err: problem.Errorf(problem.Wait, "Why", "soon")},
			health: "Progressing", message: "soon",
		},
		"stalled": {
			report: &engine.Report{Generation: 2, Err: problem.Errorf(problem.Denied, "Why", "never")},
			health: "Degraded", message: "never",
		},
		"suspended": {
			report:  &engine.Report{Generation: 2, Err: problem.Errorf(problem.Wait, "Why", "paused")},
			suspend: true, health: "Suspended", message: "paused",
		},
	} {
		b := &v1beta1.TargetBinding{Spec: v1beta1.TargetBindingSpec{Suspend: c.suspend}}
		b.Generation = 2
		if c.report != nil {
			b.Status = status.Of(b, *c.report)
		}
		health, message := argoHealth(t, "TargetBinding", b)
		if health != c.health || message != c.message {
			t.Errorf("%s: got %s, %q; want %s, %q", name, health, message, c.health, c.message)
		}
	}
}

func TestArgoCDHealthOfADrain(t *testing.T) {
	alone := []drain.Problem{{Subject: "web", Reason: engine.ReasonNothingElseServes, Message: "alone"}}
	for name, c := range map[string]struct {
		generation int64
		targets    drain.Counts
		problems   []drain.Problem
		health     string
	}{
		"edited":   {generation: 1, targets: drain.Counts{Matching: 2}, health: "Progressing"},
		"draining": {generation: 2, targets: drain.Counts{Matching: 2, Draining: 1}, health: "Progressing"},
		"joining":  {generation: 2, targets: drain.Counts{Matching: 2, Kept: 1, Joining: 1}, health: "Progressing"},
		"drained":  {generation: 2, targets: drain.Counts{Matching: 2}, health: "Healthy"},
		"held": {
			generation: 2, targets: drain.Counts{Matching: 2, Remaining: 2, Held: 2}, problems: alone,
			health: "Degraded",
		},
	} {
		d := &drain.Drain{}
		d.Generation = 2
		report := engine.DrainReport{Generation: c.generation, Targets: c.targets, Problems: c.problems}
		d.Status = status.OfDrain(d, report)
		health, message := argoHealth(t, "Drain", d)
		if health != c.health || message == "nil" {
			t.Errorf("%s: got %s, %q; want %s with a message", name, health, message, c.health)
		}
	}
}

// argoHealth runs the script for a kind as Argo CD does.
func argoHealth(t *testing.T, kind string, object any) (health, message string) {
	t.Helper()
	var patch struct{ Data map[string]string }
	must(t, yaml.Unmarshal(read(t, "config/argocd/health.yaml"), &patch))
	obj, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	must(t, err)
	// Argo CD withholds most of Lua's libraries.
	l := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer l.Close()
	lua.OpenBase(l)
	l.SetGlobal("obj", toLua(l, obj))
	must(t, l.DoString(patch.Data["resource.customizations.health."+v1beta1.GroupVersion.Group+"_"+kind]))
	return l.GetField(l.Get(-1), "status").String(), l.GetField(l.Get(-1), "message").String()
}
