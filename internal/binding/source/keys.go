package source

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
)

// ReasonUnknownAnnotation is the reason of the warning about an annotation that means nothing.
const ReasonUnknownAnnotation = "UnknownAnnotation"

// Addressed returns the keys of the annotations that are meant for Hawser, in order.
func Addressed(annotations map[string]string) []string {
	var keys []string
	for key := range annotations {
		domain, _, _ := strings.Cut(key, "/")
		ours := strings.EqualFold(domain, "hawser.dev") || strings.EqualFold(domain, "stg.monder.cc")
		if ours && key != annotation.TakenOver {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// UnknownKey is an annotation that is meant for Hawser and means nothing to it.
type UnknownKey struct{ Written, Nearest string }

// UnknownKeys are those of one object.
type UnknownKeys []UnknownKey

// Unknown returns the unknown annotations of a source.
func Unknown(kind Kind, annotations map[string]string) UnknownKeys {
	known := keysWhere(func(doc annotation.Doc) bool {
		return strings.Contains(doc.On, string(kind)) && doc.On != annotation.OnLoadBalancerService
	})
	var unknown UnknownKeys
	for _, key := range Addressed(annotations) {
		if nearest := lenient.Nearest(key, known); lenient.Key(nearest) != lenient.Key(key) {
			unknown = append(unknown, UnknownKey{key, nearest})
		}
	}
	return unknown
}

func keysWhere(is func(annotation.Doc) bool) (keys []string) {
	for _, doc := range annotation.Docs() {
		if !doc.Label && is(doc) {
			keys = append(keys, doc.Key)
		}
	}
	return keys
}

// UnknownOn is Unknown for a Service. If that has a load balancer from Hawser, most of its annotations are for that.
func UnknownOn(svc *corev1.Service) UnknownKeys {
	unknown := Unknown(Service, svc.Annotations)
	if _, balanced := ClassOf(svc); balanced {
		return slices.DeleteFunc(unknown, func(key UnknownKey) bool { return !BindsService(key.Written) })
	}
	return unknown
}

// BindsService reports whether a key is, but for a slip, one by which a Service is bound to a pool that exists.
func BindsService(key string) bool {
	nearest := lenient.Nearest(key, keysWhere(func(annotation.Doc) bool { return true }))
	binds := func(doc annotation.Doc) bool {
		return doc.Key == nearest && slices.Contains(annotation.OnBound, doc.On)
	}
	return lenient.Slip(key, nearest) && slices.ContainsFunc(annotation.Docs(), binds)
}

// Warning is empty if there are none.
func (keys UnknownKeys) Warning() string {
	parts := make([]string, len(keys))
	for i, k := range keys {
		parts[i] = fmt.Sprintf("the unknown annotation %s is ignored; the nearest known one is %s",
			k.Written, k.Nearest)
	}
	return strings.Join(parts, ", and ")
}
