package ingress

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// Blueprint works out what a run is made from, for the Ingresses of one load balancer. They are sorted oldest first.
func Blueprint(
	r *render.Renderer, group []*networkingv1.Ingress, classes Classes, objects model.Objects, record *state.Record,
) (*state.Blueprint, []model.Problem, error) {
	decider := classDecider(group, classes, record)
	className, _ := classes.of(decider)
	b, err := r.NewBlueprint(className, record.Blueprint)
	if err != nil {
		return nil, nil, err
	}

	served, otherClasses := ofOneClass(group, classes, decider)
	// The settings name the template, and that decides which of other controllers' annotations become settings too.
	byDefault := b.Class.Terraform.InternalByDefault
	turnedAway := turnAway(r, served, objects, record)
	counted := admitted(served, turnedAway)
	settings, _ := readSettings(counted, record.Serving, byDefault, nil)
	limits, templateErr := loadTemplate(r, b, decider.Namespace, settings.Template, classes.get(className), objects)
	settings, problems := readSettings(counted, record.Serving, byDefault, limits.Features)
	problems = append(otherClasses, problems...)
	if settings.Unsafe {
		return nil, problems, problem.Errorf(problem.Invalid, model.ReasonNotBuilt,
			"nothing is built or changed while an annotation that limits access is unreadable, in %s",
			unreadableIn(problems))
	}

	tenant := tenantOf(r, decider.Namespace, b.Class, record)
	if refused := tenant.CheckNames(settings); refused != nil {
		return nil, problems, refused
	}

	if templateErr != nil {
		return nil, problems, problem.Errorf(problem.Invalid, render.ReasonTemplate, "%v", templateErr)
	}
	in := newInput(served, turnedAway, settings, tenant, limits, objects, record)
	problems = append(problems, refusalProblems(in.Refused)...)
	isServed := func(i *networkingv1.Ingress) bool { return !isSolver(i) && in.Refused[i.Name] == "" }
	if record.Serving == nil && !slices.ContainsFunc(served, isServed) {
		return nil, problems, problem.Errorf(problem.Invalid, model.ReasonNotBuilt,
			"nothing is built: %s", in.Refused[decider.Name])
	}
	lb, more := Build(in)
	problems = append(problems, more...)
	if lb == nil {
		return nil, problems, problem.Errorf(problem.Invalid, model.ReasonNotBuilt,
			"nothing is built or changed while the load balancer is past a limit")
	}
	b.LoadBalancer, b.Hold = lb, guard.HoldUpgrade(record.Serving, lb, record.Outputs.Address())
	return b, problems, nil
}

// asBuilt implements provision.Snapshot.AsBuilt. undecided are the Ingresses whose class is missing.
func asBuilt(
	r *render.Renderer, group, undecided []*networkingv1.Ingress, classes Classes, objects model.Objects,
	record *state.Record,
) *model.LoadBalancer {
	limits, err := r.Limits(record.Blueprint)
	if err != nil {
		return nil
	}
	limits.Quota = nil
	served, _ := ofOneClass(group, classes, classDecider(group, classes, record))
	served = append(served, undecided...)
	slices.SortFunc(served, byAge)
	class := record.Blueprint.Class
	turnedAway, byDefault := turnAway(r, served, objects, record), class.Terraform.InternalByDefault
	settings, _ := readSettings(admitted(served, turnedAway), record.Serving, byDefault, limits.Features)
	// No other can be attached now, so an Ingress that asks for one is refused.
	settings.WebACL = record.Serving.Settings.WebACL
	tenant := tenantOf(r, served[0].Namespace, class, record)
	lb, _ := Build(newInput(served, turnedAway, settings, tenant, limits, objects, record))
	return lb
}

func tenantOf(r *render.Renderer, namespace string, class config.Class, record *state.Record) guard.Tenant {
	return guard.Tenant{Policy: r.Config.Policy, Namespace: namespace, Class: class, Address: record.Outputs.IP}
}

func newInput(
	served []*networkingv1.Ingress, turnedAway map[string]error, settings model.Settings, tenant guard.Tenant,
	limits model.Limits, objects model.Objects, record *state.Record,
) Input {
	class := tenant.Class
	in := Input{
		Ingresses: served, Settings: render.WithDefaults(settings, class), Objects: objects, Serving: record.Serving,
		Refused: map[string]string{}, RefusedCertificates: record.Refused, Limits: limits,
		Tenant: tenant,
	}
	for name, why := range turnedAway {
		in.Refused[name] = why.Error()
	}
	in.settlePorts()
	in.refuseTooOpen()
	in.settleHandshake()
	if limits.NeedsFallback {
		in.Fallback, in.FallbackErr = render.Fallback(class, objects)
	}
	return in
}

// ofOneClass leaves out the Ingresses of other classes than the decider's. Those may stand for another audience.
func ofOneClass(
	group []*networkingv1.Ingress, classes Classes, decider *networkingv1.Ingress,
) (served []*networkingv1.Ingress, _ []model.Problem) {
	var found reporter
	className, _ := classes.of(decider)
	for _, ingress := range group {
		if class, _ := classes.of(ingress); class == className || isSolver(ingress) {
			served = append(served, ingress)
		} else {
			found.report(ingress.Name, model.ReasonNotBuilt,
				"this Ingress is not served: its class is %s, but its group has the class %s of Ingress %s",
				class, className, decider.Name)
		}
	}
	return served, found.problems
}

// classDecider picks the Ingress whose class the load balancer has. A class stays for as long as any Ingress of the
// group has it, or deleting the oldest could hand a private load balancer to a public class.
func classDecider(group []*networkingv1.Ingress, classes Classes, record *state.Record) *networkingv1.Ingress {
	if record.Serving == nil || record.Blueprint == nil {
		return group[0]
	}
	for _, ingress := range group {
		if class, _ := classes.of(ingress); class == record.Blueprint.ClassName && !isSolver(ingress) {
			return ingress
		}
	}
	return group[0]
}

// loadTemplate gives a blueprint its template, and says what that can do.
func loadTemplate(
	r *render.Renderer, b *state.Blueprint, namespace, annotated string, class *networkingv1.IngressClass,
	objects model.Objects,
) (model.Limits, error) {
	choice, err := templateChoice(r, namespace, annotated, class)
	if err != nil {
		return model.Limits{}, err
	}
	if b.Template, err = r.Template(choice, b.Class, objects); err != nil {
		return model.Limits{}, err
	}
	return r.Limits(b)
}

// templateChoice takes the template from the annotation, or else from the parameters of the class, which may be nil.
func templateChoice(
	r *render.Renderer, namespace, annotated string, class *networkingv1.IngressClass,
) (render.TemplateChoice, error) {
	choice := render.TemplateChoice{Namespace: namespace, Name: annotated}
	if annotated != "" || class == nil || class.Spec.Parameters == nil {
		return choice, nil
	}
	ref := class.Spec.Parameters
	var err error
	choice.Parameters, err = r.CheckParameters(render.Parameters{
		Class: "IngressClass " + class.Name, Group: ptr.Deref(ref.APIGroup, ""), Kind: ref.Kind,
		Namespace: ptr.Deref(ref.Namespace, ""), Name: ref.Name,
	})
	return choice, err
}
