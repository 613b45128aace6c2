package source

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
)

// ReasonInvalidAnnotation is the reason of an annotation that cannot be read.
const ReasonInvalidAnnotation = "InvalidAnnotation"

// MaxDrainDelay is the longest preStop sleep.
const MaxDrainDelay = time.Hour

// ApplyOptions sets the fields of spec that a source's annotations name. It changes nothing that it cannot read.
func ApplyOptions(annotations map[string]string, spec *v1beta1.TargetBindingSpec) error {
	err := cmp.Or(
		choose(annotations, annotation.Mode, &spec.Mode,
			v1beta1.ModeAuto, v1beta1.ModePod, v1beta1.ModeHost, v1beta1.ModeNodePort),
		applyMinServing(annotations, spec),
		choose(annotations, annotation.Ownership, &spec.Ownership, v1beta1.OwnershipShared, v1beta1.OwnershipExclusive),
		applyDeletionPolicy(annotations, spec),
	)
	if err != nil {
		return err
	}
	value, ok, err := lenient.Lookup(annotations, annotation.DrainDelay)
	if !ok || err != nil {
		return err
	}
	delay, err := lenient.Duration(value, time.Second)
	if err != nil || delay > MaxDrainDelay {
		return fmt.Errorf("%s is %.40q; write a duration from 0s to 1h, such as 30s", annotation.DrainDelay, value)
	}
	spec.Drain = &v1beta1.Drain{Delay: &metav1.Duration{Duration: delay.Round(time.Millisecond)}}
	return nil
}

// Retains reports whether a source's annotations ask for the targets to stay when its bindings go.
func Retains(annotations map[string]string) (bool, error) {
	var spec v1beta1.TargetBindingSpec
	err := applyDeletionPolicy(annotations, &spec)
	return spec.DeletionPolicy == v1beta1.DeletionRetain, err
}

func applyDeletionPolicy(annotations map[string]string, spec *v1beta1.TargetBindingSpec) error {
	return choose(annotations, annotation.DeletionPolicy, &spec.DeletionPolicy,
		v1beta1.DeletionDeregister, v1beta1.DeletionRetain)
}

func applyMinServing(annotations map[string]string, spec *v1beta1.TargetBindingSpec) error {
	value, ok, err := lenient.Lookup(annotations, annotation.MinServing)
	if !ok || err != nil {
		return err
	}
	digits, percent := strings.CutSuffix(value, "%")
	n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 31)
	switch {
	case err != nil || percent && n > 100:
		return fmt.Errorf("%s is %.40q; write a count such as 2, or a percentage from 0%% to 100%%",
			annotation.MinServing, value)
	case percent:
		spec.MinServing = new(intstr.FromString(fmt.Sprintf("%d%%", n)))
	default:
		spec.MinServing = new(intstr.FromInt32(int32(n)))
	}
	return nil
}

func choose[T ~string](annotations map[string]string, key string, field *T, choices ...T) error {
	value, ok, err := lenient.Lookup(annotations, key)
	if !ok || err != nil {
		return err
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
		if strings.EqualFold(value, names[i]) {
			*field = choice
			return nil
		}
	}
	return fmt.Errorf("%s is %.40q; write one of %s", key, value, strings.Join(names, ", "))
}
