package guard

import (
	"maps"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/settings"
)

// controllerDefault is a limit that another controller applies unless it is told otherwise.
type controllerDefault struct {
	// prefixes start the annotations that show that a manifest was written for that controller.
	prefixes []string
	// setting is the annotation of Hawser's that is then true.
	setting string
	// applies is nil for a default that always does.
	applies func(foreign) bool
	// unless is another annotation of Hawser's that settles the matter.
	unless string
}

// byDefault follows the key of an annotation that only shows whose default applies.
const byDefault = " (by its controller's default)"

const nlbPrefix = settings.NLBPrefix

var controllerDefaults = []controllerDefault{
	{
		prefixes: []string{albPrefix, octaviaPrefix, nlbPrefix + "nlb-target-type"},
		setting:  annotation.IngressInternal, unless: annotation.IngressFloatingIP,
	},
	{
		prefixes: []string{nlbPrefix + "type"}, setting: annotation.IngressInternal,
		// The type nlb belongs to Kubernetes' own cloud provider, whose default is public.
		applies: func(f foreign) bool { return lenient.Key(f.active[nlbPrefix+"type"]) != "nlb" },
	},
	{
		prefixes: []string{albPrefix + "certificate-arn"},
		setting:  annotation.IngressSkipHTTP, unless: annotation.IngressRedirect,
		applies: func(f foreign) bool { return f.Kind == Ingress },
	},
	{
		prefixes: []string{octaviaPrefix},
		setting:  annotation.IngressSkipHTTP, unless: annotation.IngressRedirect,
		applies: func(f foreign) bool { return f.HasTLS },
	},
	{
		prefixes: []string{NginxPrefix, "nginx.org/", "haproxy.org/", "haproxy-ingress.github.io/"},
		setting:  annotation.IngressRedirect,
		applies:  func(f foreign) bool { return f.HasTLS },
	},
}

// defaultFor returns the annotation that shows a controller whose default turns a setting on, or "".
// Only the owner of a load balancer has defaults.
func (f foreign) defaultFor(setting string) string {
	if !f.isOwner() {
		return ""
	}
	for _, d := range controllerDefaults {
		_, settled, _ := lenient.Lookup(f.Annotations, d.unless)
		if d.setting != setting || settled || d.applies != nil && !d.applies(f) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(f.active)) {
			if slices.ContainsFunc(d.prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
				return key
			}
		}
	}
	return ""
}

// Foreign returns the value of another controller's annotation. It is empty if that is waived.
func (s Subject) Foreign(key string) string { return foreignOf(s).active[key] }

// ListensOnHTTP reports whether an annotation lists port 80.
func (s Subject) ListensOnHTTP() bool {
	skipHTTP, err := fromListenPorts(s.Foreign(albPrefix + "listen-ports"))
	return err == nil && skipHTTP == ""
}

// ListensOnHTTPS reports whether an annotation asks for an HTTPS listener, whatever certificates there are.
func (s Subject) ListensOnHTTPS() bool {
	return strings.Contains(s.Foreign(albPrefix+"listen-ports"), "HTTPS")
}
