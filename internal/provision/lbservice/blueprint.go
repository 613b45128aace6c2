package lbservice

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// defaultClass needs no entry in the configuration.
const defaultClass = "default"

// Blueprint works out what a run is made from, for the Services of one load balancer. They are sorted oldest first.
func Blueprint(
	r *render.Renderer, group []*corev1.Service, objects model.Objects, record *state.Record,
) (*state.Blueprint, []model.Problem, error) {
	decider := deciderOf(group, record)
	b, err := newBlueprint(r, decider, record)
	if err != nil {
		return nil, nil, err
	}
	limits, err := loadTemplate(r, b, decider, objects, record)
	if err != nil {
		return nil, nil, problem.Errorf(problem.Invalid, render.ReasonTemplate, "%v", err)
	}

	d := newDescriber(r, b, limits, decider, objects, record)
	if unreadable := d.decider.unreadable; unreadable != nil && (d.lb.Settings.Unsafe || record.Serving == nil) {
		return nil, d.decider.problems, problem.Errorf(problem.Invalid, model.ReasonNotBuilt,
			"nothing is built or changed until Service %s is fixed: %v", decider.Name, unreadable)
	}
	if refused := d.tenant.CheckNames(d.lb.Settings); refused != nil {
		return nil, nil, refused
	}
	if _, err := d.decider.checkAgainst(d.lb.Settings, limits); err != nil && record.Serving == nil {
		return nil, nil, problem.Errorf(problem.Invalid, model.ReasonNotBuilt,
			"nothing is built, since Service %s is refused: %v", decider.Name, err)
	}
	d.describe(group)
	if len(d.lb.Ports) == 0 && record.Serving == nil {
		return nil, d.problems, problem.Errorf(problem.Invalid, model.ReasonNotBuilt,
			"nothing is built, since no port can be served")
	}
	if err := limits.CheckQuota(record.Serving, d.lb); err != nil {
		return nil, d.problems, problem.Errorf(
			problem.Invalid,
			model.ReasonLimit,
			"nothing is built or changed: %v",
			err,
		)
	}
	b.LoadBalancer = d.lb
	return b, d.problems, nil
}

// asBuilt implements provision.Snapshot.AsBuilt.
func asBuilt(
	r *render.Renderer,
	group []*corev1.Service,
	objects model.Objects,
	record *state.Record,
) *model.LoadBalancer {
	limits, err := r.Limits(record.Blueprint)
	if err != nil || len(group) == 0 {
		return nil
	}
	d := newDescriber(r, record.Blueprint, limits, deciderOf(group, record), objects, record)
	d.describe(group)
	return d.lb
}

// deciderOf picks the Service whose class and annotations shape the load balancer. It stays the same for as long as it
// is there, and is then succeeded by one that is served. So a newcomer can neither open nor replace what others use.
func deciderOf(group []*corev1.Service, record *state.Record) *corev1.Service {
	if record.Serving == nil {
		return group[0]
	}
	decides := func(svc *corev1.Service) bool { return svc.Name == record.Serving.Settings.Decider }
	isServed := func(svc *corev1.Service) bool { return len(record.Serving.Of(svc.Name).Ports) > 0 }
	at := slices.IndexFunc(group, decides)
	if at < 0 {
		at = max(0, slices.IndexFunc(group, isServed))
	}
	return group[at]
}

func newBlueprint(r *render.Renderer, decider *corev1.Service, record *state.Record) (*state.Blueprint, error) {
	b, err := r.NewBlueprint(classOf(decider), record.Blueprint)
	if err != nil {
		return nil, err
	}
	// No object stands for a class, so a mistyped name would get the default one, which may be public.
	if !b.Configured && b.ClassName != defaultClass {
		known := append(slices.Collect(maps.Keys(r.Config.Classes)), defaultClass)
		return nil, problem.Errorf(
			problem.Invalid,
			render.ReasonConfiguration,
			"Hawser's configuration has no classes.%s; add it, or make the Service again with one of the classes %s",
			b.ClassName,
			annotation.ClassPrefix+strings.Join(
				slices.Compact(slices.Sorted(slices.Values(known))),
				", "+annotation.ClassPrefix,
			),
		)
	}
	b.Class = b.Class.ForServices()
	return b, nil
}

// loadTemplate gives a blueprint its template, and says what that can do.
func loadTemplate(
	r *render.Renderer, b *state.Blueprint, decider *corev1.Service, objects model.Objects, record *state.Record,
) (limits model.Limits, err error) {
	named, _ := guard.Settings([]guard.Subject{subjectOf(decider, nil)}, record.Serving, false)
	choice := render.TemplateChoice{Namespace: decider.Namespace, Name: named.Template}
	if b.Template, err = r.Template(choice, b.Class, objects); err != nil {
		return limits, err
	}
	if limits, err = r.Limits(b); err == nil && limits.NoPorts != nil {
		err = fmt.Errorf("%s cannot serve a Service: %w; use a class with the module %s, or a copy of the module %s",
			b.Template.Origin, limits.NoPorts, config.ModuleAWS, config.ModuleNLB)
	}
	return limits, err
}

// describer makes the model of one load balancer.
type describer struct {
	lookup.Finder
	class     config.Class
	className string
	tenant    guard.Tenant
	decider   *member

	lb       *model.LoadBalancer
	pools    model.PoolSet
	problems []model.Problem
	// claims has the Service that gets each listener.
	claims map[string]string
}

func newDescriber(
	r *render.Renderer, b *state.Blueprint, limits model.Limits, decider *corev1.Service, objects model.Objects,
	record *state.Record,
) *describer {
	d := &describer{
		Finder: lookup.Finder{
			Objects: objects, Namespace: decider.Namespace, Limits: limits, Refused: record.Refused,
			Serving: cmp.Or(record.Serving, &model.LoadBalancer{}),
		},
		tenant: guard.Tenant{
			Policy:    r.Config.Policy,
			Namespace: decider.Namespace,
			Class:     b.Class,
			Address:   record.Outputs.IP,
		},
		class:     b.Class,
		className: b.ClassName,
		decider:   read(decider, limits.Features, record.Serving, b.Class.Terraform.InternalByDefault),
		pools:     model.PoolSet{},
		claims:    map[string]string{},
	}
	d.lb = &model.LoadBalancer{Reading: model.Reading, Settings: d.sharedSettings(record), Forbidden: map[string]bool{}}
	return d
}

// sharedSettings are the decider's, but for those that each Service has for itself.
func (d *describer) sharedSettings(record *state.Record) model.Settings {
	s, _ := guard.Settings([]guard.Subject{d.decider.subject}, record.Serving, d.class.Terraform.InternalByDefault)
	s = render.WithDefaults(s, d.class)
	s.OnlyPorts, s.SkipHTTP, s.RedirectToHTTPS, s.Decider = true, true, false, d.decider.Name
	s.ProxyProtocol, s.CertificateARNs, s.CertificateRefs, s.MonitorPath = false, nil, nil, ""
	if d.Limits.Features.Has(model.PortSources) {
		s.SourceRanges, s.PortSources = nil, map[string][]string{}
	}
	for _, key := range ownSettings(d.Limits.Features) {
		delete(s.Annotations, key)
	}
	s.Families = d.decider.families()
	return s
}

// keepAddress names the address that Hawser has allocated, which hands it to the user for good.
func (d *describer) keepAddress(admitted []*member) {
	s, had := &d.lb.Settings, d.Serving.Settings
	_, wasNamed := had.Annotations[annotation.IngressFloatingIP]
	asked := slices.ContainsFunc(admitted, func(m *member) bool { return m.keepsAddress })
	keeps := asked && d.Limits.Features.Has(model.FloatingNetworks) || had.FloatingIP != "" && !wasNamed
	floats := cmp.Or(s.FloatingNetwork, d.class.Terraform.FloatingNetworkID) != "" &&
		s.Families[0] == corev1.IPv4Protocol
	if keeps && floats && s.FloatingIP == "" && !s.Internal && !had.Internal && had.Decider != "" {
		s.FloatingIP = d.tenant.Address
	}
}

// describe adds the ports of each Service that can be served.
func (d *describer) describe(group []*corev1.Service) {
	var admitted []*member
	for _, svc := range group {
		m := d.decider
		if svc.Name != m.Name {
			m = read(svc, d.Limits.Features, nil, d.lb.Settings.Internal)
		}
		d.problems = append(d.problems, m.problems...)
		if err := d.admit(m); err != nil {
			d.report(m, model.ReasonProtection, "this Service is refused: %v", err)
			continue
		}
		admitted = append(admitted, m)
		d.keepClaims(m)
	}
	for _, m := range admitted {
		if m.unreadable != nil {
			d.report(
				m,
				model.ReasonAnnotation,
				"%v; the Service's ports stay as they are until that is fixed",
				m.unreadable,
			)
		}
		for _, port := range d.listenersOf(m) {
			d.addPort(m, port)
		}
	}
	d.keepAddress(admitted)
	d.forbidWhatChangesHands()
	d.findStaleChecks(group)
	d.lb.Pools = d.pools.List(d.Serving)
	d.lb.Arrange(nil)
}

// admit says why none of a Service's ports may be served.
func (d *describer) admit(m *member) error {
	s := &d.lb.Settings
	if class := classOf(m.Service); class != d.className {
		return fmt.Errorf("its class is %s, and its load balancer has the class %s", class, d.className)
	}
	conflicts, err := m.checkAgainst(*s, d.Limits)
	if err != nil || m.unreadable != nil {
		return err
	}
	if d.Limits.PortsAsNLB && len(m.own.Timeouts) > 0 {
		d.report(m, model.ReasonIgnored, "its timeouts have no effect on a Network Load Balancer")
	}
	certificates := model.Settings{CertificateARNs: m.own.CertificateARNs, CertificateRefs: m.own.CertificateRefs}
	if refused := d.tenant.CheckNames(certificates); refused != nil {
		return errors.New(refused.Message)
	}
	for _, family := range m.families() {
		if !slices.Contains(s.Families, family) {
			return fmt.Errorf(
				"it needs %s, and Service %s, which decides for its group, does not ask for that",
				family,
				s.Decider,
			)
		}
	}
	// Octavia would take a list with none of its family for no list, and let everyone in.
	isIPv6 := s.Families[0] == corev1.IPv6Protocol
	reaches := func(source string) bool { return strings.Contains(source, ":") == isIPv6 }
	if ranges := m.own.SourceRanges; len(ranges) > 0 && !d.Limits.PortsAsNLB && !slices.ContainsFunc(ranges, reaches) {
		return fmt.Errorf("none of its source ranges is of its family, %s; add one", s.Families[0])
	}
	d.problems = append(d.problems, conflicts...)
	return nil
}

func (d *describer) report(m *member, reason, format string, args ...any) {
	d.problems = append(d.problems, model.Problem{Owner: m.Name, Reason: reason, Message: fmt.Sprintf(format, args...)})
}
