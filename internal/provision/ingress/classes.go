package ingress

import (
	"cmp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
)

const (
	// Controller is the spec.controller of Hawser's IngressClasses.
	Controller = "hawser.dev/ingress"
	// LegacyClass is the value of the class annotation that ingress-terraform served.
	LegacyClass = "terraform"
)

// classMatch says whose an Ingress's class is.
type classMatch int

const (
	// classMissing leaves whatever was built as it is.
	classMissing classMatch = iota
	classOurs
	classTheirs
)

// Classes are the cluster's IngressClasses.
type Classes []networkingv1.IngressClass

func (c Classes) index(name string) int {
	return slices.IndexFunc(c, func(class networkingv1.IngressClass) bool { return class.Name == name })
}

// get returns one of Hawser's classes, or nil.
func (c Classes) get(name string) *networkingv1.IngressClass {
	if i := c.index(name); i >= 0 && c[i].Spec.Controller == Controller {
		return &c[i]
	}
	return nil
}

// Serves reports whether an Ingress is Hawser's.
func (c Classes) Serves(ingress *networkingv1.Ingress) bool {
	_, match := c.of(ingress)
	return match == classOurs
}

// of returns the name of an Ingress's class, and whose that is.
func (c Classes) of(ingress *networkingv1.Ingress) (string, classMatch) {
	name, _, _ := lenient.Lookup(ingress.Annotations, annotation.IngressClass)
	if strings.EqualFold(name, LegacyClass) {
		return LegacyClass, classOurs
	}
	name = cmp.Or(name, ptr.Deref(ingress.Spec.IngressClassName, ""))
	switch {
	case name == "":
		if class := c.defaultClass(); class.Spec.Controller == Controller {
			return class.Name, classOurs
		}
	case c.get(name) != nil:
		return name, classOurs
	case c.index(name) >= 0:
		return name, classTheirs
	}
	return name, classMissing
}

// defaultClass picks the newest of the default classes, as the API server does. It is empty if there is none.
func (c Classes) defaultClass() networkingv1.IngressClass {
	defaults := slices.DeleteFunc(slices.Clone(c), func(class networkingv1.IngressClass) bool {
		return class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] != "true"
	})
	if len(defaults) == 0 {
		return networkingv1.IngressClass{}
	}
	return slices.MaxFunc(defaults, func(a, b networkingv1.IngressClass) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
}

// isSolver reports whether cert-manager made this Ingress for an HTTP-01 challenge.
func isSolver(ingress *networkingv1.Ingress) bool {
	_, solver := ingress.Labels["acme.cert-manager.io/http01-solver"]
	return solver
}

// byAge puts the oldest first, and solvers last.
func byAge(a, b *networkingv1.Ingress) int {
	switch {
	case isSolver(a) == isSolver(b):
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	case isSolver(a):
		return 1
	}
	return -1
}

// assign sorts the Ingresses of one namespace into load balancers, by ID, oldest first and solvers last.
func (c Classes) assign(ingresses []networkingv1.Ingress) map[string][]*networkingv1.Ingress {
	var served, solvers []*networkingv1.Ingress
	for i := range ingresses {
		ingress := &ingresses[i]
		class, match := c.of(ingress)
		switch {
		case ingress.DeletionTimestamp != nil:
		case isSolver(ingress) && (match == classOurs || class == ""):
			solvers = append(solvers, ingress)
		case match == classOurs:
			served = append(served, ingress)
		}
	}
	slices.SortFunc(served, byAge)
	slices.SortFunc(solvers, byAge)

	assigned := map[string][]*networkingv1.Ingress{}
	for _, ingress := range served {
		assigned[IDOf(ingress)] = append(assigned[IDOf(ingress)], ingress)
	}
	for _, solver := range solvers {
		// DNS may point at any load balancer that names the host, so all of the closest fit answer.
		best, ids := 1, map[string]bool{}
		for _, ingress := range served {
			if fit := hostFit(ingress, solver); fit > best {
				best, ids = fit, map[string]bool{IDOf(ingress): true}
			} else if fit == best {
				ids[IDOf(ingress)] = true
			}
		}
		for id := range ids {
			assigned[id] = append(assigned[id], solver)
		}
	}
	return assigned
}

// hostFit is 3 if the Ingress names the solver's host, 2 for a wildcard, 1 if it takes any host, and else 0.
func hostFit(ingress, solver *networkingv1.Ingress) int {
	var hosts []string
	for _, rule := range ingress.Spec.Rules {
		hosts = append(hosts, rule.Host)
	}
	if len(hosts) == 0 {
		hosts = []string{""}
	}
	for _, entry := range ingress.Spec.TLS {
		hosts = append(hosts, entry.Hosts...)
	}
	fit := 0
	for _, rule := range solver.Spec.Rules {
		_, domain, _ := strings.Cut(rule.Host, ".")
		for rank, host := range []string{"", "*." + domain, rule.Host} {
			if slices.Contains(hosts, host) {
				fit = max(fit, rank+1)
			}
		}
	}
	return fit
}
