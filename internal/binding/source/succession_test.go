package source

import (
	"testing"

	"hawser.dev/hawser/api/v1beta1"
)

func TestASuccessorInheritsTheSuspensionOfWhatItReplaces(t *testing.T) {
	binding := func(service, pool string, suspend bool) v1beta1.TargetBinding {
		return v1beta1.TargetBinding{Spec: v1beta1.TargetBindingSpec{
			Service: v1beta1.ServiceRef{Name: service}, AWS: &v1beta1.AWSPool{TargetGroupARN: pool}, Suspend: suspend,
		}}
	}
	next := binding("web", "a", false)
	for name, c := range map[string]struct {
		unasked []v1beta1.TargetBinding
		want    bool
	}{
		"nothing is replaced":        {nil, false},
		"the port is edited":         {[]v1beta1.TargetBinding{binding("web", "a", true)}, true},
		"the pool is edited":         {[]v1beta1.TargetBinding{binding("web", "b", true)}, true},
		"another pool is suspended":  {[]v1beta1.TargetBinding{binding("web", "a", false), binding("web", "b", true)}, false},
		"an unrelated one goes away": {[]v1beta1.TargetBinding{binding("api", "b", true)}, false},
	} {
		if got := InheritsSuspension(&next, c.unasked); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
