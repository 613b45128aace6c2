package lbservice

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/provision/manifest"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// Previews renders the load balancers of the Services in manifests, sorted by name. only, if set, picks one Service's.
func Previews(r *render.Renderer, files *manifest.Files, only string) (previews []render.Preview) {
	byNamespace := map[string][]corev1.Service{}
	for _, svc := range manifest.All[corev1.Service](files) {
		// Of two with one name the later counts, as with kubectl apply.
		earlier := slices.DeleteFunc(
			byNamespace[svc.Namespace],
			func(s corev1.Service) bool { return s.Name == svc.Name },
		)
		byNamespace[svc.Namespace] = append(earlier, svc)
	}
	picked := func(s *corev1.Service) bool { return only == "" || only == s.Name || only == s.Namespace+"/"+s.Name }
	for _, services := range byNamespace {
		for _, group := range assign(services) {
			if slices.ContainsFunc(group, picked) {
				previews = append(previews, preview(r, group, files))
			}
		}
	}
	slices.SortFunc(previews, func(a, b render.Preview) int { return cmp.Compare(a.Name, b.Name) })
	return previews
}

func preview(r *render.Renderer, group []*corev1.Service, files *manifest.Files) render.Preview {
	oldest := group[0]
	p := render.Preview{Kind: kind.String(), Name: oldest.Namespace + "/" + oldest.Name}
	for _, svc := range group {
		p.Served = append(
			p.Served,
			model.Served{Kind: p.Kind, Namespace: svc.Namespace, Name: svc.Name, Labels: svc.Labels},
		)
	}
	record := &state.Record{Identity: newIdentity(oldest, r.Config.ClusterName, "CLUSTER-UID").MadeUnique()}
	blueprint, problems, err := Blueprint(r, group, files, record)
	for _, found := range problems {
		p.Warnings = append(p.Warnings, fmt.Sprintf("Service %s/%s: %s", oldest.Namespace, found.Owner, found.Message))
	}
	if p.Err = err; err == nil {
		p.Err = p.Fill(r, record.Identity, blueprint, files)
	}
	return p
}
