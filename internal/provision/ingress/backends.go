package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
)

// These backends will never exist, so what served the path before must not go on.
var (
	errResource = errors.New("a resource backend is not supported; name a Service")
	errAction   = errors.New("its action cannot be taken")
)

// keep carries a pool over from what is serving.
func (b *modelBuilder) keep(backend model.Backend) model.Backend {
	if _, have := b.pools[backend.Pool]; !have {
		b.pools[backend.Pool], _ = b.Serving.Pool(backend.Pool)
	}
	return backend
}

func (b *modelBuilder) httpBackend(ingress string, written networkingv1.IngressBackend) (model.Backend, error) {
	if written.Service == nil {
		return model.Backend{}, errResource
	}
	if b.isAction(written) {
		return model.Backend{}, fmt.Errorf("%w: %w", errAction, b.Limits.Features.Require(model.Actions))
	}
	port := cmp.Or(written.Service.Port.Name, strconv.Itoa(int(written.Service.Port.Number)))
	return b.backend(ingress, model.HTTP, written.Service.Name, port)
}

// backend finds or adds the pool for a Service's port, which is a name or a number.
func (b *modelBuilder) backend(ingress string, protocol model.Protocol, name, port string) (model.Backend, error) {
	pool, err := b.poolOf(ingress, protocol, name, port)
	if err != nil {
		return model.Backend{}, err
	}
	b.pools.Add(pool)
	return model.Backend{Pool: pool.Key, Port: port}, nil
}

func (b *modelBuilder) poolOf(ingress string, protocol model.Protocol, name, port string) (model.Pool, error) {
	asked := b.asked[ingress]
	if asked.err != nil && protocol == model.HTTP {
		return model.Pool{}, &lookup.Fault{Cause: lookup.Unprotected, Message: asked.err.Error()}
	}
	found, fault := b.finder.Backend(lookup.Ref{
		Namespace: b.namespace, Service: name, Port: intstr.Parse(port), Protocol: protocol, Options: asked.options,
		Check: asked.check,
	}, b.exposureOf(ingress))
	switch {
	case fault != nil && fault.Cause != lookup.Gone:
		return model.Pool{}, fault
	case fault != nil:
		b.report(ingress, model.ReasonBackend, "%v; its pool stays, and serves again once it is back", fault)
	}
	for _, warning := range found.Warnings {
		b.report(ingress, model.ReasonAnnotation, "%s", warning)
	}
	return found.Pool, nil
}

// poolAnnotations is what one Ingress asks of the pools that it uses.
type poolAnnotations struct {
	options model.Options
	check   model.Check
	err     error
}

func (b *modelBuilder) readPoolAnnotations() map[string]poolAnnotations {
	all := map[string]poolAnnotations{}
	for _, ingress := range b.Ingresses {
		check, err := subjectOf(ingress).OwnCheck()
		if err != nil {
			b.report(ingress.Name, model.ReasonAnnotation, "its healthcheck-path has no effect: %v", err)
		}
		asked, err := subjectOf(ingress).Options()
		for _, warning := range asked.Warnings {
			b.report(ingress.Name, model.ReasonAnnotation, "%s", warning)
		}
		all[ingress.Name] = poolAnnotations{options: asked.Options, check: check, err: err}
	}
	return all
}
