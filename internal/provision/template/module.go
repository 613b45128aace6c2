package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
)

const providersFile = "hawser_providers_override.tf.json"

// sources has the providers that a template may use without saying where they come from.
var sources = map[string]string{
	"openstack": "terraform-provider-openstack/openstack",
	"aws":       "hashicorp/aws",
	"random":    "hashicorp/random",
	"null":      "hashicorp/null",
}

// Module is a set of files that is ready to apply, and what it declares.
type Module struct {
	Files              map[string]string
	Variables, Outputs map[string]bool
	// Providers has the name of each provider in use, and says whether the module configures it itself.
	Providers map[string]bool
	// Versions has the version constraints that the module puts on providers, by their names.
	Versions map[string]string
}

// Mentions reports whether a name is anywhere in the module's files.
func (m *Module) Mentions(name string) bool {
	for _, text := range m.Files {
		if strings.Contains(text, name) {
			return true
		}
	}
	return false
}

var topLevel = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
	{Type: "variable", LabelNames: []string{"name"}},
	{Type: "output", LabelNames: []string{"name"}},
	{Type: "provider", LabelNames: []string{"name"}},
	{Type: "resource", LabelNames: []string{"type", "name"}},
	{Type: "data", LabelNames: []string{"type", "name"}},
	{Type: "terraform"},
}}

var encryption = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "encryption"}}}

func inspect(files map[string]string, tenant bool) (*Module, error) {
	m := &Module{Files: files, Variables: map[string]bool{}, Outputs: map[string]bool{}, Providers: map[string]bool{}}
	m.Versions = map[string]string{}
	sourced := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !isCode(name) {
			continue
		}
		body, err := parse(name, files[name])
		if err == nil && tenant {
			err = filter(body.(*hclsyntax.Body))
		}
		if err != nil {
			return nil, err
		}
		content, _, diagnostics := body.PartialContent(topLevel)
		if diagnostics.HasErrors() {
			return nil, diagnostics
		}
		for _, block := range content.Blocks {
			switch block.Type {
			case "variable":
				m.Variables[block.Labels[0]] = true
			case "output":
				m.Outputs[block.Labels[0]] = true
			case "terraform":
				if inner, _, _ := block.Body.PartialContent(encryption); len(inner.Blocks) > 0 {
					return nil, fmt.Errorf("%s:%d: Hawser has to read the state, so it cannot be encrypted; "+
						"remove the encryption block", name, inner.Blocks[0].DefRange.Start.Line)
				}
				for provider, attribute := range requiredProviders(block.Body) {
					sourced[provider] = sourceOf(attribute) != ""
					if version := fieldOf(attribute, "version"); version != "" && version != "?" {
						m.Versions[provider] = version
					}
				}
			default:
				provider, _, _ := strings.Cut(block.Labels[0], "_")
				m.Providers[provider] = m.Providers[provider] || block.Type == "provider"
			}
		}
	}
	if !m.Outputs["lb_ip"] && !m.Outputs["lb_hostname"] {
		return nil, errors.New("it needs an output named lb_ip or lb_hostname")
	}

	missing := map[string]string{}
	for provider := range m.Providers {
		source, known := sources[provider]
		if known && !sourced[provider] && !strings.HasPrefix(source, "hashicorp/") {
			missing[provider] = source
		}
	}
	if len(missing) > 0 {
		m.Files[providersFile] = requirements(missing, nil)
	}
	return m, nil
}

func requirements(providers, versions map[string]string) string {
	required := map[string]any{}
	for name, source := range providers {
		requirement := map[string]string{"source": source}
		if versions[name] != "" {
			requirement["version"] = versions[name]
		}
		required[name] = requirement
	}
	file := map[string]any{"terraform": map[string]any{"required_providers": required}}
	text, _ := json.MarshalIndent(file, "", "  ")
	return string(text) + "\n"
}

func requiredProviders(terraform hcl.Body) hcl.Attributes {
	all := hcl.Attributes{}
	schema := &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "required_providers"}}}
	content, _, _ := terraform.PartialContent(schema)
	for _, block := range content.Blocks {
		attributes, _ := block.Body.JustAttributes()
		maps.Copy(all, attributes)
	}
	return all
}

func sourceOf(requirement *hcl.Attribute) string { return fieldOf(requirement, "source") }

// fieldOf returns a field of a required provider: "" if it has none, and "?" if it is no plain string.
// Nothing is evaluated, since an expression of a tenant's could take any amount of memory.
func fieldOf(requirement *hcl.Attribute, name string) string {
	literal := func(e hcl.Expression) string {
		if key, ok := e.(*hclsyntax.ObjectConsKeyExpr); ok {
			e = key.Wrapped
		}
		if text, ok := e.(*hclsyntax.TemplateExpr); ok && text.IsStringLiteral() {
			value, _ := text.Value(nil)
			return value.AsString()
		}
		if word := hcl.ExprAsKeyword(e); word != "" {
			return word
		}
		return "?"
	}
	value := ""
	pairs, _ := hcl.ExprMap(requirement.Expr)
	for _, pair := range pairs {
		if key := literal(pair.Key); key == "?" || key == name && value != "" {
			return "?"
		} else if key == name {
			value = literal(pair.Value)
		}
	}
	return value
}

// parse refuses text that would overflow the recursive parser's stack, which no recover could catch.
func parse(name, text string) (hcl.Body, error) {
	if strings.HasSuffix(name, ".json") {
		if !json.Valid([]byte(text)) {
			return nil, fmt.Errorf("%s is not JSON", name)
		}
		file, diagnostics := hcljson.Parse([]byte(text), name)
		if diagnostics.HasErrors() {
			return nil, diagnostics
		}
		return file.Body, nil
	}
	tokens, _ := hclsyntax.LexConfig([]byte(text), name, hcl.InitialPos)
	depth, operators := 0, 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			depth++
		case hclsyntax.TokenTemplateControl:
			depth, operators = depth+1, operators+1
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(0, depth-1)
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar,
			hclsyntax.TokenQuestion:
			operators++
		}
		if depth > 200 || operators > 20_000 {
			return nil, fmt.Errorf("%s:%d: the code is nested too deeply", name, token.Range.Start.Line)
		}
	}
	file, diagnostics := hclsyntax.ParseConfig([]byte(text), name, hcl.InitialPos)
	if diagnostics.HasErrors() {
		return nil, diagnostics
	}
	return file.Body, nil
}

// Teardown returns the module that destroys a state with these providers. It has no resources, so nothing in
// a template can block a deletion. It keeps last's provider settings, which say where the objects are.
// last is empty if the template can no longer be compiled.
func Teardown(last *Module, providers map[string]string) *Module {
	m := &Module{Files: map[string]string{}, Variables: map[string]bool{}, Providers: map[string]bool{}}
	for name := range providers {
		m.Providers[name] = last.Providers[name]
	}
	if !slices.Contains(slices.Collect(maps.Values(last.Providers)), true) {
		m.Files["hawser_providers.tf.json"] = requirements(providers, last.Versions)
		return m
	}

	m.Variables, m.Files = last.Variables, maps.Clone(last.Files)
	for name, text := range last.Files {
		if !isCode(name) || name == providersFile {
			continue
		}
		parsed, _ := parse(name, text)
		body, native := parsed.(*hclsyntax.Body)
		if !native {
			return last
		}
		var kept strings.Builder
		for _, block := range body.Blocks {
			if block.Type == "provider" && !usesOnlyVariables(block) {
				return last
			}
			if slices.Contains([]string{"terraform", "provider", "variable"}, block.Type) {
				fmt.Fprintf(&kept, "%s\n", block.Range().SliceBytes([]byte(text)))
			}
		}
		m.Files[name] = kept.String()
	}
	return m
}

func usesOnlyVariables(block *hclsyntax.Block) bool {
	only := true
	_ = hclsyntax.VisitAll(block, func(node hclsyntax.Node) hcl.Diagnostics {
		if reference, ok := node.(*hclsyntax.ScopeTraversalExpr); ok && reference.Traversal.RootName() != "var" {
			only = false
		}
		return nil
	})
	return only
}
