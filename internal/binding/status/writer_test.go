package status

import (
	"testing"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/engine"
)

func TestASampleLeavesOutWhatAUserHasAskedToKeep(t *testing.T) {
	status := &v1beta1.TargetBindingStatus{Targets: v1beta1.TargetCounts{Held: 3}}
	for want, held := range map[int32]*engine.Held{0: nil, 2: {Count: 2}} {
		w := &Writer{reports: map[engine.Key]engine.Report{{Name: "web"}: {Status: status, Held: held}}}
		for sample := range w.Samples {
			if sample.Held != want {
				t.Errorf("%d are held, want %d", sample.Held, want)
			}
		}
	}
}
