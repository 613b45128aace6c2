// Package service turns the annotations of Services into TargetBindings.
package service

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/lenient"
)

// maxPairs bounds the bindings that one annotation can ask for.
const maxPairs = 100

// Annotated reports whether a Service has any annotation that is meant for Hawser.
func Annotated(annotations map[string]string) bool { return len(source.Addressed(annotations)) > 0 }

// pair is a port and a pool. An empty port is the Service's only one.
type pair struct {
	port string
	pool
}

// pool is one that an annotation names. id is part of its binding's name, and one of the other fields is set.
type pool struct {
	id      string
	aws     *v1beta1.AWSPool
	haproxy *v1beta1.HAProxyPool
}

// poolList is an annotation that lists pools.
type poolList struct {
	key string
	// what and form describe an entry, for messages.
	what, form string
	parse      func(string) (pool, error)
}

var poolLists = []poolList{
	{annotation.TargetGroup, "a target group's ARN", "<ARN>", parseGroup},
	{annotation.HAProxyBackend, "an HAProxy's <name>/<backend>", "<name>/<backend>", parseBackend},
}

func parseGroup(text string) (pool, error) {
	arn, err := cloud.ParseGroupARN(text)
	if err != nil {
		return pool{}, err
	}
	return pool{id: arn.Text, aws: &v1beta1.AWSPool{TargetGroupARN: arn.Text}}, nil
}

func parseBackend(text string) (pool, error) {
	backend, err := cloud.ParseHAProxyBackend(text)
	return pool{id: backend.Name + "/" + backend.Backend, haproxy: &backend}, err
}

// Bindings returns the bindings that a Service asks for. With an error they are
// only those that could be read, and the absence of others means nothing.
func Bindings(svc *corev1.Service) ([]*v1beta1.TargetBinding, error) {
	if !Annotated(svc.Annotations) || svc.DeletionTimestamp != nil {
		return nil, nil
	}
	var pairs []pair
	var err error
	for _, list := range poolLists {
		listed, listErr := list.pairs(svc.Annotations)
		pairs, err = append(pairs, listed...), errors.Join(err, listErr, mistyped(svc, list.key))
	}
	legacy, legacyErr := everyPort(svc)
	pairs = append(pairs, legacy...)
	err = errors.Join(err, legacyErr, mistyped(svc, annotation.LegacyTargetGroup))
	if len(pairs) == 0 {
		// Of the options, only this one bears on unbinding. A slip in Retain must not empty the group.
		_, policyErr := source.Retains(svc.Annotations)
		return nil, errors.Join(err, policyErr, mistyped(svc, annotation.DeletionPolicy))
	}
	var spec v1beta1.TargetBindingSpec
	if err := source.ApplyOptions(svc.Annotations, &spec); err != nil {
		return nil, err
	}
	var bindings []*v1beta1.TargetBinding
	for _, p := range pairs {
		spec.Service = v1beta1.ServiceRef{Name: svc.Name}
		spec.AWS, spec.HAProxy = p.aws, p.haproxy
		if p.port != "" {
			spec.Service.Port = new(intstr.Parse(p.port))
		}
		b := source.New(source.OwnerFor(source.Service, svc), p.port+"="+p.id, spec)
		if !slices.ContainsFunc(bindings, func(have *v1beta1.TargetBinding) bool { return have.Name == b.Name }) {
			bindings = append(bindings, b)
		}
	}
	return bindings, err
}

// DropsPool reports whether a Service that generated a binding surely no longer asks for that binding's pool.
func DropsPool(svc *corev1.Service, b *v1beta1.TargetBinding) bool {
	if owner, _ := source.OwnerOf(b); owner.Kind != source.Service {
		return false
	}
	wanted, err := Bindings(svc)
	samePool := func(want *v1beta1.TargetBinding) bool { return want.Spec.SamePool(&b.Spec) }
	return err == nil && !slices.ContainsFunc(wanted, samePool)
}

// mistyped keeps a slip in one of the keys from reading as the annotation's removal, which would empty the group.
func mistyped(svc *corev1.Service, keys ...string) error {
	for _, key := range source.UnknownOn(svc) {
		_, present, _ := lenient.Lookup(svc.Annotations, key.Nearest)
		if !present && slices.Contains(keys, key.Nearest) {
			return fmt.Errorf("the annotation %s is unknown; write %s, or remove it to unbind the Service",
				key.Written, key.Nearest)
		}
	}
	return nil
}

func (l poolList) pairs(annotations map[string]string) ([]pair, error) {
	value, ok, err := lenient.Lookup(annotations, l.key)
	if !ok || err != nil {
		return nil, err
	}
	var pairs []pair
	var errs []error
	for entry := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || r == '\n' || r == '\r' }) {
		entry = lenient.Word(entry)
		if entry == "" {
			continue
		}
		if len(pairs)+len(errs) == maxPairs {
			return nil, fmt.Errorf("%s has more than %d entries; write TargetBindings instead",
				l.key, maxPairs)
		}
		p, err := l.pair(entry)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s, entry %d: %w", l.key, len(pairs)+len(errs)+1, err))
		} else {
			pairs = append(pairs, p)
		}
	}
	if len(pairs)+len(errs) == 0 {
		return nil, fmt.Errorf("%s is empty; write %s, or remove the annotation to unbind the Service", l.key, l.what)
	}
	return pairs, errors.Join(errs...)
}

func (l poolList) pair(entry string) (pair, error) {
	port, text, paired := strings.Cut(entry, "=")
	if !paired {
		port, text = "", entry
	}
	port = strings.ToLower(lenient.Word(port))
	if number, err := strconv.Atoi(port); err == nil {
		if number < 1 || number > 65535 {
			return pair{}, fmt.Errorf("port %d is not between 1 and 65535", number)
		}
		port = strconv.Itoa(number)
	} else if paired && len(validation.IsDNS1123Label(port)) > 0 {
		return pair{}, fmt.Errorf("%.80q is not a port's name or number; write <port>=%s", port, l.form)
	}
	named, err := l.parse(lenient.Word(text))
	return pair{port, named}, err
}

func everyPort(svc *corev1.Service) ([]pair, error) {
	value, ok, err := lenient.Lookup(svc.Annotations, annotation.LegacyTargetGroup)
	if !ok || err != nil {
		return nil, err
	}
	group, invalid := parseGroup(value)
	if invalid == nil && len(svc.Spec.Ports) == 0 {
		_, invalid = resolve.FindPort(svc, v1beta1.ServiceRef{})
	}
	if invalid != nil {
		return nil, fmt.Errorf("%s: %w", annotation.LegacyTargetGroup, invalid)
	}
	pairs := make([]pair, len(svc.Spec.Ports))
	for i, port := range svc.Spec.Ports {
		pairs[i] = pair{port.Name, group}
	}
	return pairs, nil
}
