package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/plural"
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// name says which Drain the command is about. That may be one of existing.
func (o *drainOptions) name(args []string, existing []*drain.Drain) (string, error) {
	name := o.defaultName(existing)
	if len(args) == 1 {
		given := strings.TrimPrefix(args[0], "drain/")
		if given != name && drainNamed(given, existing) == nil && !o.narrows() && !o.all {
			return "", o.errOnlyAName(given)
		}
		name = given
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%q cannot be a Drain's name; give one of lower-case letters, digits and hyphens", name)
	}
	return name, nil
}

// defaultName differs by scope, so that draining a second zone does not bring the first one back. Two scopes can be
// spelt alike, such as the namespace shop-web and the Service shop/web, and the later one then gets a number.
func (o *drainOptions) defaultName(existing []*drain.Drain) string {
	scope := slices.Concat(o.scope.Zones, o.scope.Namespaces, o.scope.Services, o.scope.Nodes, o.scope.Pods)
	base := notInName.ReplaceAllString(strings.ToLower(strings.Join(scope, "-")), "-")
	base = cmp.Or(strings.Trim(base, "-"), "all")
	for n, name := 2, base; ; n, name = n+1, fmt.Sprint(base, "-", n) {
		if d := drainNamed(name, existing); d == nil || sameScope(d.Spec, o.scope) {
			return name
		}
	}
}

// narrows reports whether the flags choose less than whole namespaces.
func (o *drainOptions) narrows() bool {
	return len(o.scope.Zones)+len(o.scope.Services)+len(o.scope.Nodes)+len(o.scope.Pods) > 0
}

// errOnlyAName is for someone who expects NAME to be what is drained, as with kubectl drain, or who mistypes a Drain's.
func (o *drainOptions) errOnlyAName(name string) error {
	where := "this cluster"
	if n := len(o.scope.Namespaces); n > 0 {
		where = plural.Pick(n, "namespace ", "namespaces ") + strings.Join(o.scope.Namespaces, ", ")
	}
	return fmt.Errorf(
		"there is no Drain %q, and NAME only names the Drain, so a new one would take every target of %s; "+
			"say what to drain with --zone, --node, --service or --pod, or add --all",
		name,
		where,
	)
}

func drainNamed(name string, existing []*drain.Drain) *drain.Drain {
	if at := slices.IndexFunc(existing, func(d *drain.Drain) bool { return d.Name == name }); at >= 0 {
		return existing[at]
	}
	return nil
}

func sameScope(a, b drain.Spec) bool {
	sorted := func(l scopeList) []string { return slices.Sorted(slices.Values(*l.names)) }
	return slices.EqualFunc(listsOf(&a), listsOf(&b), func(x, y scopeList) bool {
		return slices.Equal(sorted(x), sorted(y))
	})
}
