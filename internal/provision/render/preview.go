package render

import (
	"encoding/json"
	"fmt"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/tofu"
)

// extrasFile shows what Hawser builds without OpenTofu, which does not read it.
const extrasFile = "hawser-routes.json"

// Preview is what would be applied for one load balancer.
type Preview struct {
	// Kind is that of its owners, and Name the namespace and name of the oldest.
	Kind, Name string
	// Files has the module and its variables, without private keys. It is nil if Err is set.
	Files    map[string]string
	Warnings []string
	Err      error
	// Served are the objects that another implementation's policy could target.
	Served []model.Served
}

// Fill renders a blueprint into the preview. It takes the private keys out of the blueprint.
func (p *Preview) Fill(r *Renderer, id model.Identity, blueprint *state.Blueprint, c Cluster) error {
	for _, certificate := range blueprint.LoadBalancer.Certificates {
		certificate.Bundle.KeyPEM = "(the key in Secret " + certificate.Name() + ")"
	}
	rendering, err := r.Render(id, blueprint, c.Nodes)
	if err != nil {
		return err
	}
	for _, name := range rendering.Unused {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s declares no variable %s", blueprint.Template.Origin, name))
	}
	variables, err := json.MarshalIndent(rendering.Values, "", "  ")
	if err != nil {
		return err
	}
	p.Files = rendering.Files
	p.Files[tofu.VariablesFile] = string(variables) + "\n"
	if rendering.Extras == nil {
		return nil
	}
	extras, err := json.MarshalIndent(rendering.Extras, "", "  ")
	p.Files[extrasFile] = string(extras) + "\n"
	return err
}
