package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/lenient"
)

// schema is a JSON Schema of draft 7, which Helm 3 and 4 both read.
type schema = map[string]any

// limits has what a field's type does not say, under the name of its struct and its key.
var limits = map[string]schema{
	"Runs.parallel": {"minimum": 1, "maximum": 32},
	// A policy with nothing under it must not pass for no policy.
	"Config.policy":   {"not": schema{"type": "null"}},
	"Policy.rules":    {"not": schema{"type": "null"}},
	"Rule.namespaces": {"not": schema{"type": "null"}, "minItems": 1},
	"Rule.pools":      {"not": schema{"type": "null"}, "minItems": 1},
}

var (
	required = []string{"Policy.rules", "Rule.namespaces", "Rule.pools"}
	// setByChart comes from the value gracePeriodSeconds, which the pod needs too.
	setByChart = []string{"Runs.grace-period"}
	// readByChart are the keys that the templates look up, which they can do under one spelling only.
	readByChart = []string{
		"Config.cluster-name", "Config.classes", "Config.credentials", "Config.openstack", "Config.policy",
		"Config.runs", "Config.terraform", "Credentials.openstack", "OpenStack.secret-name",
		"Terraform.fallback-service",
	}
)

// valuesSchema replaces the schema of the chart's value `config`. The rest of the file is written by hand.
func valuesSchema() error {
	const path = chart + "/values.schema.json"
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var file struct {
		Properties struct{ Config json.RawMessage }
	}
	if err := json.Unmarshal(text, &file); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if file.Properties.Config == nil {
		return fmt.Errorf(`%s lacks properties.config; add "config": {"$comment": "to generate"}`, path)
	}

	sections := definitions{}
	root := sections.section(reflect.TypeFor[config.Config]())
	root["$comment"], root["definitions"] = notice+" The source of this value's schema is internal/config.", sections
	generated, err := json.MarshalIndent(root, "    ", "  ")
	if err != nil {
		return err
	}
	return write(path, string(bytes.Replace(text, file.Properties.Config, foldLeaves(generated), 1)))
}

// definitions has the schema of each struct, by its name.
type definitions map[string]schema

// of is as lenient as the file's reader: a value may be left empty or be put in quotes, and a number may stand for text.
func (d definitions) of(t reflect.Type) schema {
	switch t.Kind() {
	case reflect.Pointer:
		return d.of(t.Elem())
	case reflect.Struct:
		d[t.Name()] = d.section(t)
		return schema{"$ref": "#/properties/config/definitions/" + t.Name()}
	case reflect.Map:
		return schema{"type": []string{"object", "null"}, "additionalProperties": d.of(t.Elem())}
	case reflect.Slice:
		// A single value is a list of one.
		return schema{"if": schema{"type": "array"}, "then": schema{"items": d.of(t.Elem())}, "else": d.of(t.Elem())}
	case reflect.Interface:
		return schema{}
	case reflect.String:
		return schema{"type": []string{"string", "number", "boolean", "null"}}
	case reflect.Bool:
		return schema{"type": []string{"boolean", "string", "integer", "null"}}
	case reflect.Float64:
		return schema{"type": []string{"number", "string", "null"}}
	default: // Whole numbers and durations.
		return schema{"type": []string{"integer", "string", "null"}}
	}
}

// section checks the value of each key in its documented spelling. Under another spelling, Hawser checks it.
func (d definitions) section(t reflect.Type) schema {
	properties := schema{}
	var spellings []string
	var needs []schema
	for field := range t.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		name := t.Name() + "." + key
		if !field.IsExported() || slices.Contains(setByChart, name) {
			continue
		}
		properties[key] = d.of(field.Type)
		if limit, limited := limits[name]; limited {
			// Draft 7 ignores what stands beside a $ref.
			limit = maps.Clone(limit)
			limit["allOf"] = []any{properties[key]}
			properties[key] = limit
		}
		if !slices.Contains(readByChart, name) {
			spellings = append(spellings, key)
		}
		if alias := field.Tag.Get("alias"); alias != "" {
			spellings = append(spellings, alias)
		}
		if slices.Contains(required, name) {
			needs = append(needs, requires(key))
		}
	}
	section := schema{
		"type": []string{"object", "null"}, "properties": properties,
		"patternProperties": schema{anySpelling(spellings...): schema{}}, "additionalProperties": false,
	}
	if needs != nil {
		section["allOf"] = needs
	}
	return section
}

// requires asks for a key in any spelling. The second branch would do alone, but only the first names the key.
func requires(key string) schema {
	noKeyIsIt := schema{"propertyNames": schema{"not": schema{"pattern": anySpelling(key)}}}
	return schema{"anyOf": []schema{{"required": []string{key}}, {"not": noKeyIsIt}}}
}

// anySpelling matches what lenient.Key takes for one of the keys.
func anySpelling(keys ...string) string {
	const separators = "[-_]*"
	var patterns []string
	for _, key := range keys {
		patterns = append(patterns, strings.Join(strings.Split(lenient.Key(key), ""), separators))
	}
	return "(?i)^" + separators + "(" + strings.Join(patterns, "|") + ")" + separators + "$"
}

var (
	// leaf is an object with one key, and no object inside it.
	leaf      = regexp.MustCompile(`\{\n *"[^"]+": ("[^"]*"|\[[^{\]]*\])\n *\}`)
	lineBreak = regexp.MustCompile(`\n *`)
)

// foldLeaves puts each leaf on one line, as the rest of the file has them.
func foldLeaves(text []byte) []byte {
	return leaf.ReplaceAllFunc(text, func(found []byte) []byte {
		return bytes.ReplaceAll(lineBreak.ReplaceAll(found, nil), []byte(`","`), []byte(`", "`))
	})
}
