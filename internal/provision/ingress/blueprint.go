package ingress

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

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

	// Another class may stand for another audience, so its routes must not appear here.
	var found reporter
	var served []*networkingv1.Ingress
	for _, ingress := range group {
		if class, _ := classes.of(ingress); class == className || isSolver(ingress) {
			served = append(served, ingress)
		} else {
			found.report(ingress.Name, model.ReasonNotBuilt,
				"this Ingress is not served: its class is %s, but its group has the class %s of Ingress %s",
				class, className, decider.Name)
		}
	}
	// The settings name the template, and that decides which of other controllers' annotations become settings too.
	byDefault := b.Class.Terraform.InternalByDefault
	settings, _ := readSettings(served, record.Serving, byDefault, nil)
	limits, templateErr := loadTemplate(r, b, decider.Namespace, settings.Template, classes.get(className), objects)
	settings, problems := readSettings(served, record.Serving, byDefault, limits.Features)
	problems = append(found.problems, problems...)
	if settings.Unsafe {
		return nil, problems, problem.Errorf(problem.Invalid, model.ReasonNotBuilt,
			"nothing is built or changed while an annotation that limits access is unreadable")
	}

	tenant := guard.Tenant{
		Policy: r.Config.Policy, Namespace: decider.Namespace, Class: b.Class, Address: record.Outputs.IP,
	}
	if refused := tenant.CheckNames(settings); refused != nil {
		return nil, problems, refused
	}

	in := Input{
		Ingresses: served, Settings: render.WithDefaults(settings, b.Class), Objects: objects, Serving: record.Serving,
		Refused: refusals(served, settings, limits.Features), RefusedCertificates: record.Refused, Limits: limits,
	}
	if templateErr != nil {
		return nil, problems, problem.Errorf(problem.Invalid, render.ReasonTemplate, "%v", templateErr)
	}
	problems = append(problems, refusalProblems(in.Refused)...)
	admitted := func(i *networkingv1.Ingress) bool { return !isSolver(i) && in.Refused[i.Name] == "" }
	if record.Serving == nil && !slices.ContainsFunc(served, admitted) {
		return nil, problems, problem.Errorf(problem.Invalid, model.ReasonNotBuilt,
			"nothing is built: %s", in.Refused[decider.Name])
	}
	if in.Limits.NeedsFallback {
		in.Fallback, in.FallbackErr = render.Fallback(b.Class, objects)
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
