package ingress

import (
	"cmp"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/provision/manifest"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// Previews renders the load balancers in manifests, sorted by name. only, if set, picks that of one Ingress.
func Previews(r *render.Renderer, files *manifest.Files, only string) ([]render.Preview, error) {
	for _, obj := range files.Objects {
		kind := obj.GetObjectKind().GroupVersionKind()
		if kind.Kind == "Ingress" && kind.GroupVersion() != networkingv1.SchemeGroupVersion {
			return nil, fmt.Errorf("an Ingress of %s is not served; convert it to %s",
				kind.GroupVersion(), networkingv1.SchemeGroupVersion)
		}
	}
	classes := Classes(manifest.All[networkingv1.IngressClass](files))
	// A class in the configuration needs no manifest here.
	for name := range r.Config.Classes {
		var class networkingv1.IngressClass
		class.Name, class.Spec.Controller = name, Controller
		classes = append(classes, class)
	}
	byNamespace := map[string][]networkingv1.Ingress{}
	for _, ingress := range manifest.All[networkingv1.Ingress](files) {
		if err := validate(&ingress); err != nil {
			return nil, fmt.Errorf("the API server would refuse Ingress %s: %w", ingress.Name, err)
		}
		ingress.UID = cmp.Or(ingress.UID, "00000000-0000-0000-0000-000000000000")
		byNamespace[ingress.Namespace] = append(byNamespace[ingress.Namespace], ingress)
	}

	picked := func(i *networkingv1.Ingress) bool {
		return only == "" || only == i.Name || only == i.Namespace+"/"+i.Name
	}
	var previews []render.Preview
	for namespace, ingresses := range byNamespace {
		for _, group := range classes.assign(ingresses) {
			if slices.ContainsFunc(group, picked) {
				preview := render.Preview{Kind: "Ingress", Name: namespace + "/" + group[0].Name}
				for _, ingress := range group {
					preview.Served = append(preview.Served, Served(ingress)...)
				}
				preview.Err = fill(&preview, r, group, classes, files)
				previews = append(previews, preview)
			}
		}
	}
	slices.SortFunc(previews, func(a, b render.Preview) int { return cmp.Compare(a.Name, b.Name) })
	return previews, nil
}

func fill(
	p *render.Preview, r *render.Renderer, group []*networkingv1.Ingress, classes Classes, files *manifest.Files,
) error {
	record := &state.Record{Identity: NewIdentity(group[0], r.Config.ClusterName, "CLUSTER-UID").MadeUnique()}
	all := manifest.All[networkingv1.Ingress](files)
	blueprint, problems, err := blueprintAmong(all, r, group, classes, files, record)
	for _, found := range problems {
		p.Warnings = append(p.Warnings, fmt.Sprintf("Ingress %s/%s: %s", record.Namespace, found.Owner, found.Message))
	}
	if err != nil {
		return err
	}
	return p.Fill(r, record.Identity, blueprint, files)
}
