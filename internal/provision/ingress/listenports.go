package ingress

import (
	"regexp"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// This file puts rules on only one port. The AWS Load Balancer Controller's listen-ports counts for its own Ingress,
// and not for the group.

// settlePorts opens port 80 for the Ingresses that list it, although another lists only HTTPS. The rest of the group
// stays off that port.
func (in *Input) settlePorts() {
	if !in.Limits.Features.Has(model.OwnPorts) || !guard.SkipsHTTPForItself(in.Settings) {
		return
	}
	httpsOnly, opens := map[string]bool{}, false
	for _, ingress := range in.Ingresses {
		own, _ := guard.Settings([]guard.Subject{subjectOf(ingress)}, nil, false)
		if own.SkipHTTP && !guard.SkipsHTTPForItself(own) {
			return
		}
		plain := subjectOf(ingress).ListensOnHTTP() && !own.SkipHTTP
		httpsOnly[ingress.Name], opens = !plain && !isSolver(ingress), opens || plain && in.Refused[ingress.Name] == ""
	}
	if opens {
		in.Settings.SkipHTTP, in.HTTPSOnly = false, httpsOnly
	}
}

// exposureOf returns the settings as they hold for one Ingress.
func (in *Input) exposureOf(ingress string) model.Settings {
	exposure := in.Settings
	exposure.SkipHTTP = exposure.SkipHTTP || in.HTTPSOnly[ingress]
	return exposure
}

// checksClients reports whether port 80 is open only for redirects and challenges. A redirect leaves out all that is
// under ACMEPath, where a client without a certificate could ask the application for "../../admin".
func (b *modelBuilder) checksClients() bool {
	return b.Settings.AsksForClientCertificates() && !b.Settings.SkipHTTP
}

// onlyListener returns the key of the one listener that has an Ingress's rules, or "" if all do.
func (b *modelBuilder) onlyListener(ingress *networkingv1.Ingress) string {
	subject := subjectOf(ingress)
	hasBoth := b.lb.ServesHTTPS() && !b.Settings.SkipHTTP && !b.Settings.RedirectToHTTPS
	switch {
	case b.HTTPSOnly[ingress.Name], b.checksClients() && !isSolver(ingress):
		return model.HTTPSKey
	case b.Limits.Features.Has(model.OwnPorts) && hasBoth && subject.ListensOnHTTP() && !subject.ListensOnHTTPS():
		return model.HTTPKey
	}
	return ""
}

// challengePath is one that cert-manager edits into an Ingress.
var challengePath = regexp.MustCompile(`^` + regexp.QuoteMeta(model.ACMEPath) + `[\w-]+$`)

// onTheirListeners gives each entry a listener, if any Ingress is on only one. All need one then, since a route
// without a listener would come before every route with one.
func (b *modelBuilder) onTheirListeners(entries []entry) (placed []entry) {
	only := map[string]string{}
	for _, ingress := range b.Ingresses {
		if key := b.onlyListener(ingress); key != "" {
			only[ingress.Name] = key
		}
	}
	if len(only) == 0 {
		return entries
	}
	for _, e := range entries {
		isChallenge := b.checksClients() && challengePath.MatchString(e.Path)
		for _, e.listener = range []string{model.HTTPKey, model.HTTPSKey} {
			if key := only[e.ingress.Name]; key == "" || key == e.listener || isChallenge {
				placed = append(placed, e)
			}
		}
	}
	// What an Ingress has taken off plain HTTP ends there at once.
	for _, old := range b.serving().Routes {
		if b.HTTPSOnly[old.Source] && old.On(model.HTTPKey) &&
			slices.Contains(b.serving().ListenerKeys(), model.HTTPKey) {
			b.lb.Refused[old.Match] = true
		}
	}
	return placed
}
