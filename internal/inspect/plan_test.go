package inspect

import (
	"testing"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/config"
)

func TestAWeightedBindingCanBePlanned(t *testing.T) {
	b := newBinding("web")
	b.Spec.AWS, b.Spec.Octavia = nil, &v1beta1.OctaviaPool{PoolID: "pool", Weight: new(int32(50))}
	slice := newEndpoint("10.0.0.1")
	slice.Endpoints = append(slice.Endpoints, newEndpoint("10.0.0.2").Endpoints...)
	w := newWorld(t, b, newService(nil), slice)
	w.Clouds[cloud.Octavia] = fakeCloud{&octavia.Connector{Config: config.Default()}, w.pool}
	// One target is there, with another weight than it is to have.
	w.pool.add("10.0.0.1", cloud.Healthy)

	planned, err := w.Plan(t.Context(), "")
	must(t, err)
	for _, f := range planned.Findings {
		if f.Level == Failure {
			t.Errorf("the plan fails: %+v", f)
		}
	}
	if len(planned.Pools) != 1 || len(planned.Pools[0].Changes) != 2 || w.pool.writes > 0 {
		t.Errorf("want one target adopted and one registered, got %+v after %d writes", planned.Pools, w.pool.writes)
	}
}
