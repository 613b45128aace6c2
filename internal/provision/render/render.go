package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/template"
	"hawser.dev/hawser/internal/provision/tofu"
)

// Rendering is a module with its variables.
type Rendering struct {
	*template.Module
	Values map[string]any
	// Secrets are the private keys among the values.
	Secrets []string
	// Driver describes the driver that the module asks for. It is empty if there is none.
	Driver driver.Traits
	// Extras is what that driver builds beside the module, or nil.
	Extras any
	// MissingSecret has a key that the module needs and cannot have. Applying would remove its certificate.
	MissingSecret string
	// NoNodes is set if the module manages members itself and no node is fit to be one.
	NoNodes bool
	// Unused lists the class's variables that the module does not declare.
	Unused []string
	// Fingerprint changes when a run is due, and only then.
	Fingerprint string

	// built is the part of the driver's value that only a run can change.
	built any
}

// Render compiles a blueprint.
func (r *Renderer) Render(id model.Identity, b *state.Blueprint, nodes func() []model.Node) (*Rendering, error) {
	lb, out := b.LoadBalancer, &Rendering{}
	for _, c := range lb.Certificates {
		if c.Bundle != nil {
			out.Secrets = append(out.Secrets, c.Bundle.KeyPEM)
		}
	}
	var data *template.Data
	if b.Template.IsGo() {
		data = r.goData(out, id, b, nodes)
	}
	module, err := r.compile(b, data)
	if err != nil {
		// text/template quotes the value that it could not use.
		return nil, problem.Errorf(problem.Invalid, ReasonTemplate, "%s", tofu.Redact(err.Error(), out.Secrets))
	}
	out.Module = module
	if err := cmp.Or(checkSourceRanges(b, module), r.checkInternal(b, module), r.checkRedirect(b, module)); err != nil {
		return nil, err
	}
	// A Go template gets none of these, since one of its own variables may happen to have the same name.
	if !b.Template.IsGo() {
		if err := r.setModuleValues(out, id, b, nodes); err != nil {
			return nil, problem.Errorf(problem.Invalid, ReasonConfiguration, "%v", err)
		}
	}
	if err := out.setClassValues(b); err != nil {
		return nil, err
	}
	maps.DeleteFunc(out.Values, func(name string, _ any) bool { return !module.Variables[name] })

	for _, c := range lb.Certificates {
		if c.Bundle == nil && (b.Template.IsGo() || module.Variables["certificates"]) {
			out.MissingSecret = c.Name()
		}
	}
	values := maps.Clone(out.Values)
	if out.built != nil {
		values[out.Driver.Name] = out.built
		values[ListenersVariable], values["pools"] = nil, builtPools(id, lb, module)
	}
	inputs, err := json.Marshal([]any{module.Files, values, b.Class.Credentials})
	if err != nil {
		return nil, fmt.Errorf("encode the variables: %w", err)
	}
	out.Fingerprint = model.Hash(string(inputs))
	return out, nil
}

func eligible(nodes []model.Node) []model.Node {
	return slices.DeleteFunc(nodes, func(n model.Node) bool { return !n.Eligible })
}

// goData returns a Go template's data, and sets the variables through which it gets its certificates.
func (r *Renderer) goData(
	out *Rendering, id model.Identity, b *state.Blueprint, nodes func() []model.Node,
) *template.Data {
	in := template.Input{
		Identity: id, LoadBalancer: b.LoadBalancer, Class: b.Class, OpenStack: r.Config.OpenStack,
		OnePoolEach: b.Template.GoOutputsPools(),
	}
	if named := r.Config.Credentials[b.Class.Credentials].OpenStack; named != nil {
		in.OpenStack = *named
	}
	if !in.OnePoolEach {
		in.Nodes = eligible(nodes())
		out.NoNodes = len(in.Nodes) == 0 && b.Template.GoMentions("Members")
	}
	data := template.NewData(in)
	out.Values = object{}
	for _, tls := range data.TLS {
		out.Values[tls.Name+"_certificate"], out.Values[tls.Name+"_private_key"] = tls.Certificate, tls.Key
	}
	return data
}

// setModuleValues sets the variables of a plain module.
func (r *Renderer) setModuleValues(
	out *Rendering, id model.Identity, b *state.Blueprint, nodes func() []model.Node,
) (err error) {
	out.Values = variables(id, b.LoadBalancer, out.Variables[ListenersVariable])
	if out.Variables["members"] {
		members := eligible(nodes())
		out.Values["members"], out.NoNodes = memberValues(members), len(members) == 0
	}
	if describer := r.driverOf(out.Module); describer != nil {
		var described driver.Description
		described, err = describer.Describe(driver.Input{Identity: id, Class: b.Class, LoadBalancer: b.LoadBalancer})
		out.Driver, out.Extras, out.built = describer.Traits(), described.Extras, described.Built
		out.Values[out.Driver.Name] = described.Value
	}
	return err
}

// setClassValues adds the variables that the configuration gives the class.
func (r *Rendering) setClassValues(b *state.Blueprint) error {
	for _, name := range slices.Sorted(maps.Keys(b.Class.Variables)) {
		_, reserved := r.Values[name]
		// A class could set these before Hawser did.
		reserved = reserved && name != "unique_id" && name != ListenersVariable
		switch {
		case name == "certificate_arns": // A class may give this one a default.
			if len(b.LoadBalancer.Settings.CertificateARNs) == 0 {
				r.Values[name] = b.Class.Variables[name]
			}
		case reserved:
			return problem.Errorf(problem.Invalid, ReasonConfiguration,
				"classes.%s.variables.%s is set by Hawser itself; rename it", b.ClassName, name)
		case !r.Variables[name] && !b.Template.IsGo():
			r.Unused = append(r.Unused, name)
		default:
			r.Values[name] = b.Class.Variables[name]
		}
	}
	return nil
}

// checkSourceRanges refuses a template that would serve everyone where its owners ask for less.
func checkSourceRanges(b *state.Blueprint, module *template.Module) error {
	input, takes := "the variable allowed_source_ranges", module.Variables["allowed_source_ranges"]
	if b.Template.IsGo() {
		input, takes = ".AllowedSourceRanges", b.Template.GoMentions("AllowedSourceRanges")
	}
	if takes || len(b.LoadBalancer.Settings.SourceRanges) == 0 {
		return nil
	}
	return problem.Errorf(problem.Invalid, ReasonTemplate,
		"%s would ignore the annotation %s and allow every source; make it use %s, or remove the annotation",
		b.Template.Origin, annotation.IngressSourceRanges, input)
}

// checkInternal does the same for another controller's annotation, which the template's author cannot have known of.
func (r *Renderer) checkInternal(b *state.Blueprint, module *template.Module) error {
	settings := b.LoadBalancer.Settings
	key := settings.Annotations[annotation.IngressInternal].Foreign
	takes := module.Variables["internal"] || r.driverOf(module) != nil
	if b.Template.IsGo() {
		takes = b.Template.GoMentions("IsInternal")
	}
	if takes || key == "" || !settings.Internal {
		return nil
	}
	return problem.Errorf(problem.Invalid, ReasonTemplate,
		"%s cannot make the load balancer internal, as the annotation %s asks; make it use that input, "+
			"or list the annotation in %s", b.Template.Origin, key, annotation.IngressIgnore)
}

// checkRedirect refuses a template that would serve in plain text what is to be redirected. What the first release
// applied still has to render, for its renewals.
func (r *Renderer) checkRedirect(b *state.Blueprint, module *template.Module) error {
	lb := b.LoadBalancer
	input, takes := "the variable redirect_to_https", module.Variables["redirect_to_https"] || r.driverOf(module) != nil
	if b.Template.IsGo() {
		input, takes = ".RedirectToHTTPS", b.Template.GoMentions("RedirectToHTTPS")
	}
	if takes || !lb.Settings.RedirectToHTTPS || lb.Settings.SkipHTTP || lb.Reading == 0 {
		return nil
	}
	return problem.Errorf(problem.Invalid, ReasonTemplate,
		"%s would serve plain HTTP where a redirect to HTTPS is asked for; make it use %s, or set %s=false",
		b.Template.Origin, input, annotation.IngressRedirect)
}
