// Package render picks a load balancer's template, and makes the files and variables of a run from it. It touches no
// cloud and writes nothing, so the controller, `hawser render` and the import all see the same result.
package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/template"
)

// Reasons of errors.
const (
	ReasonTemplate      = "InvalidTemplate"
	ReasonConfiguration = "InvalidConfiguration"
)

// Renderer holds what is the same for every load balancer.
type Renderer struct {
	Config *config.Config
	// Namespace is Hawser's own. TemplateNamespaces may supply templates of their own.
	Namespace          string
	TemplateNamespaces []string
	Drivers            []driver.Describer
}

// NewBlueprint starts a blueprint with a class's configuration. last is the load balancer's previous one, or nil.
func (r *Renderer) NewBlueprint(className string, last *state.Blueprint) (*state.Blueprint, error) {
	_, configured := r.Config.Classes[className]
	if !configured && last != nil && last.Configured && last.ClassName == className {
		return nil, problem.Errorf(problem.Invalid, ReasonConfiguration,
			"the configuration has lost classes.%s; nothing is changed until it is back", className)
	}
	return &state.Blueprint{ClassName: className, Class: r.Config.Class(className), Configured: configured}, nil
}

// WithDefaults fills in the settings that the owners leave to their class.
func WithDefaults(s model.Settings, class config.Class) model.Settings {
	t := class.Terraform
	s.Flavor = cmp.Or(s.Flavor, t.FlavorID)
	s.AvailabilityZone = cmp.Or(s.AvailabilityZone, t.AvailabilityZone)
	s.MemberSubnet = cmp.Or(s.MemberSubnet, t.MemberSubnetID)
	s.NodeSelector = cmp.Or(s.NodeSelector, t.NodeSelector)
	s.ConnectionLimit = cmp.Or(s.ConnectionLimit, t.ConnectionLimit)
	s.MonitorPath = cmp.Or(s.MonitorPath, t.MonitorPath)
	if len(s.CertificateRefs) == 0 {
		s.CertificateRefs, _ = config.CertificateRefs(t.BarbicanCertificates) // Loading the configuration checked it.
	}
	return s
}

// Fallback returns the pool of a class's fallback Service, or nil if the class names none.
func Fallback(class config.Class, objects model.Objects) (*model.Pool, error) {
	ref, err := class.Terraform.Fallback()
	if ref == nil {
		return nil, err
	}
	return fallbackPool(*ref, model.FallbackKey, objects)
}

// ErrorPort is the port of the fallback Service that leads to the --error-listen of `hawser fallback`.
const ErrorPort = "error"

// ErrorFallback is Fallback for the pool that answers 500.
func ErrorFallback(class config.Class, objects model.Objects) (*model.Pool, error) {
	ref, err := class.Terraform.Fallback()
	if ref == nil {
		return nil, err
	}
	ref.Port = ErrorPort
	return fallbackPool(*ref, model.ErrorKey, objects)
}

func fallbackPool(ref config.ServicePort, key string, objects model.Objects) (*model.Pool, error) {
	service := objects.Service(ref.Namespace, ref.Name)
	if service == nil {
		return nil, fmt.Errorf("Service %s/%s does not exist", ref.Namespace, ref.Name)
	}
	port, missing := resolve.FindPort(service, v1beta1.ServiceRef{Port: new(intstr.FromString(ref.Port))})
	if missing != nil {
		return nil, missing
	}
	if port.NodePort == 0 {
		return nil, fmt.Errorf("Service %s/%s has no node port; set its type to NodePort", ref.Namespace, ref.Name)
	}
	pool := model.NewPool(model.HTTP, ref.Name, port, false)
	pool.Key, pool.Namespace, pool.Fallback = key, ref.Namespace, true
	return &pool, nil
}

// TakesTemplatesFrom reports whether a namespace's ConfigMaps may be templates.
func (r *Renderer) TakesTemplatesFrom(namespace string) bool {
	return namespace == r.Namespace ||
		slices.Contains(r.TemplateNamespaces, "*") || slices.Contains(r.TemplateNamespaces, namespace)
}

// TemplateChoice has the places where a template can be named, strongest first. With none, the configuration decides.
type TemplateChoice struct {
	// Namespace is that of the owners. Name is the ConfigMap that they ask for, there or in Hawser's namespace.
	Namespace, Name string
	// Parameters is the ConfigMap that their class object names. Its namespace defaults to Hawser's.
	Parameters types.NamespacedName
}

// Parameters is a class object's reference to its template.
type Parameters struct {
	// Class is the kind and name of the class object.
	Class           string
	Group, Kind     string
	Namespace, Name string
}

// CheckParameters returns the ConfigMap that a class object names, if it may supply a template.
func (r *Renderer) CheckParameters(p Parameters) (types.NamespacedName, error) {
	key := types.NamespacedName{Namespace: cmp.Or(p.Namespace, r.Namespace), Name: p.Name}
	switch {
	case p.Kind != "ConfigMap" || p.Group != "":
		return key, fmt.Errorf("the parameters of %s must name a ConfigMap, not a %s", p.Class, p.Kind)
	case !r.TakesTemplatesFrom(key.Namespace):
		return key, fmt.Errorf("%s names a template in namespace %s, which --template-namespaces does not allow",
			p.Class, key.Namespace)
	}
	return key, nil
}

// Template finds a load balancer's template.
func (r *Renderer) Template(choice TemplateChoice, class config.Class, objects model.Objects) (template.Source, error) {
	own, home := choice.Namespace, cmp.Or(choice.Parameters.Namespace, r.Namespace)
	if choice.Name != "" && own != r.Namespace && r.TakesTemplatesFrom(own) {
		if configMap := objects.ConfigMap(own, choice.Name); configMap != nil {
			return template.FromConfigMap(configMap, true)
		}
	}
	name := cmp.Or(choice.Name, choice.Parameters.Name, class.Template)
	if name == "" {
		return template.Builtin(cmp.Or(class.Module, config.ModuleOpenStack))
	}
	if configMap := objects.ConfigMap(home, name); configMap != nil {
		return template.FromConfigMap(configMap, home != r.Namespace)
	}
	where := strings.Join(slices.Compact([]string{own, home}), " or ")
	if !r.TakesTemplatesFrom(own) {
		where = home + ", and --template-namespaces does not allow one from namespace " + own
	}
	return template.Source{}, fmt.Errorf("there is no template ConfigMap %s in namespace %s", name, where)
}

// Limits says what a blueprint's template can do.
func (r *Renderer) Limits(b *state.Blueprint) (model.Limits, error) {
	if b.Template.IsGo() {
		return model.Limits{NeedsNodePorts: !b.Template.GoOutputsPools(), IgnoresARNs: true, Basic: true}, nil
	}
	module, err := r.compile(b, nil)
	if err != nil {
		return model.Limits{}, err
	}
	limits := model.Limits{NeedsNodePorts: module.Variables["members"]}
	if describer := r.driverOf(module); describer != nil {
		limits = describer.Limits(b.Class)
	}
	limits.Basic = !module.Variables[ListenersVariable]
	for feature, support := range limits.Features {
		if support.Input != "" && !module.Mentions(support.Input) {
			limits.Features[feature] = model.Support{Refusal: fmt.Errorf("%s is a copy of an earlier built-in module, "+
				"which does not support %s; export it again with `hawser module export`", b.Template.Origin, feature)}
		}
	}
	return limits, nil
}

// compile takes a built-in module as this release has it, and refuses a copy of an earlier one.
func (r *Renderer) compile(b *state.Blueprint, data *template.Data) (module *template.Module, err error) {
	source := b.Template
	if source.Builtin {
		if source, err = template.Builtin(cmp.Or(b.Class.Module, config.ModuleOpenStack)); err != nil {
			return nil, err
		}
	}
	module, err = source.Compile(data)
	if err != nil || source.IsGo() || r.driverOf(module) == nil {
		return module, err
	}
	if module.Variables["driver_version"] || !module.Variables[ListenersVariable] {
		return nil, fmt.Errorf("%s is a copy of an earlier built-in module, which this release cannot run; "+
			"export the module again with `hawser module export`, and make your changes in that", source.Origin)
	}
	return module, nil
}

// DriverOf describes the driver that a stored blueprint's module asks for. It is empty if there is none.
func (r *Renderer) DriverOf(b *state.Blueprint) driver.Traits {
	if b == nil || b.Template.IsGo() {
		return driver.Traits{}
	}
	if module, err := b.Template.Compile(nil); err == nil && r.driverOf(module) != nil {
		return r.driverOf(module).Traits()
	}
	return driver.Traits{}
}

func (r *Renderer) driverOf(module *template.Module) driver.Describer {
	for _, describer := range r.Drivers {
		if module.Variables[describer.Traits().Name] {
			return describer
		}
	}
	return nil
}
