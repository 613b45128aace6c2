package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-viper/mapstructure/v2"
	"go.yaml.in/yaml/v3"

	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/policy"
)

// maxNodes stops anchors that refer to each other from expanding without end.
const maxNodes = 100_000

// setting is a value of the file, with its path for messages, such as classes.alb.module.
type setting struct {
	*yaml.Node
	path string
}

// remark is an error or a warning about a line of the file.
type remark struct {
	line int
	path string
	text string
}

func (r remark) Error() string {
	return fmt.Sprintf("line %d: %s: %s", r.line, cmp.Or(r.path, "the file"), r.text)
}

func byLine(a, b remark) int { return cmp.Compare(a.line, b.line) }

// decoder has mapstructure fill in a Config. It hands over YAML nodes and not Go values, since a node keeps its line
// and its text: a password of 0123 stays that.
type decoder struct {
	// inherited is the section that each class starts from.
	inherited          *Terraform
	failures, warnings []remark
	nodes              int
}

func (d *decoder) decode(input, out any) error {
	options := &mapstructure.DecoderConfig{Result: out, TagName: "json", DecodeHook: d.hook}
	library, err := mapstructure.NewDecoder(options)
	if err != nil {
		return err
	}
	return library.Decode(input)
}

// hook is called for each value, with the field that it goes into. A result of nil leaves the field as it is.
func (d *decoder) hook(from, to reflect.Value) (any, error) {
	s, isSetting := from.Interface().(setting)
	if !isSetting {
		return from.Interface(), nil
	}
	if class, isClass := to.Addr().Interface().(*Class); isClass {
		class.Terraform = cmp.Or(class.Terraform, *d.inherited)
	}
	s.Node = follow(s.Node)
	value, err := d.convert(s, to)
	if err != nil {
		// The library would report every failure, in no fixed order. Only the first in the file is shown.
		d.failures = append(d.failures, remark{s.Line, s.path, err.Error()})
		return nil, nil
	}
	return value, nil
}

// convert turns one level of a setting into what mapstructure takes for the field.
func (d *decoder) convert(s setting, to reflect.Value) (any, error) {
	d.nodes++
	switch kind := to.Kind(); {
	case lostToMarkup(s.Node):
		return nil, errors.New("a value that starts with ! or & needs quotes")
	case isEmpty(s.Node) && to.Type() == reflect.TypeFor[*policy.Policy]():
		// Left nil, it would allow everything. As a policy with no rules, validate refuses it.
		return policy.Policy{}, nil
	case isEmpty(s.Node):
		return nil, nil
	case d.nodes > maxNodes:
		return nil, errors.New("the anchors expand too far")
	case kind == reflect.Pointer:
		return s, nil
	case kind == reflect.Struct, kind == reflect.Map:
		return d.section(s, to)
	case kind == reflect.Slice:
		to.SetZero() // A list replaces a merged one.
		return items(s), nil
	case kind == reflect.Interface:
		return variable(s.Node)
	case s.Kind != yaml.ScalarNode:
		return nil, errors.New("expected a single value, not a list or a section")
	}
	return scalar(s.Value, to.Interface())
}

// section returns a mapping's settings, under the spelling that the fields have.
func (d *decoder) section(s setting, to reflect.Value) (any, error) {
	if s.Kind != yaml.MappingNode {
		return nil, errors.New("expected a section of `key: value` lines")
	}
	settings, lines := map[string]setting{}, map[string]int{}
	for pair := range slices.Chunk(s.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Tag == "!!merge" {
			// These are decoded at once, so that the section's own keys win. So does the first of several anchors.
			for _, merged := range slices.Backward(items(setting{Node: value})) {
				if err := d.decode(setting{merged.Node, s.path}, to.Addr().Interface()); err != nil {
					return nil, err
				}
			}
			continue
		}
		name, known := lenient.Trim(key.Value), true
		if to.Kind() == reflect.Struct {
			name, known = nearestKey(to.Type(), name)
		}
		path, written := join(s.path, name), join(s.path, lenient.Trim(key.Value))
		switch {
		case written == "apiVersion":
			const text = "this is a Kubernetes manifest; pass the file that it holds"
			d.failures = append(d.failures, remark{key.Line, "", text})
		case !known && holdsAPolicy(value):
			const text = "this key is unknown, and holds a policy, which limits access and belongs at the top of the file"
			d.failures = append(d.failures, remark{key.Line, written, text})
		case !known:
			d.unknownKey(s.path, key, name)
		case lines[name] != 0:
			text := fmt.Sprintf("already set on line %d; keep one", lines[name])
			d.failures = append(d.failures, remark{key.Line, path, text})
		default:
			settings[name], lines[name] = setting{value, path}, key.Line
		}
	}
	if len(settings) == 0 {
		return nil, nil
	}
	return settings, nil
}

// holdsAPolicy finds one at any depth, as in the chart's values.
func holdsAPolicy(node *yaml.Node) bool {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && lenient.Key(child.Value) == "policy" || holdsAPolicy(child) {
			return true
		}
	}
	return false
}

// unknownKey warns of a key that its section does not have, or fails if ignoring it could widen access.
func (d *decoder) unknownKey(section string, key *yaml.Node, nearest string) {
	written := lenient.Trim(key.Value)
	if text := misreadAccess(section, written, nearest); text != "" {
		d.failures = append(d.failures, remark{key.Line, join(section, written), text})
		return
	}
	text := fmt.Sprintf("the unknown key %s is ignored; the nearest known one is %s",
		join(section, written), join(section, nearest))
	d.warnings = append(d.warnings, remark{line: key.Line, text: text})
}

// nearestKey returns the key of a section's field that is closest to what was written, and whether that spells it.
func nearestKey(section reflect.Type, written string) (key string, spelt bool) {
	var keys []string
	for field := range section.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		alias := cmp.Or(field.Tag.Get("alias"), key)
		if lenient.Key(written) == lenient.Key(key) || lenient.Key(written) == lenient.Key(alias) {
			return key, true
		}
		keys = append(keys, key)
	}
	return lenient.Nearest(written, keys), false
}

// items takes a single value for a list of one.
func items(s setting) []setting {
	nodes := s.Content
	if s.Kind != yaml.SequenceNode {
		nodes = []*yaml.Node{s.Node}
	}
	list := make([]setting, len(nodes))
	for i, node := range nodes {
		list[i] = setting{node, fmt.Sprintf("%s[%d]", s.path, i)}
	}
	return list
}

// scalar reads text as the type of field.
func scalar(text string, field any) (any, error) {
	switch field.(type) {
	case Secret:
		return text, nil
	case bool:
		return lenient.Bool(text)
	case int:
		return lenient.Int(text, 0, math.MaxInt32)
	case float64:
		number, err := strconv.ParseFloat(lenient.Trim(text), 64)
		if err != nil {
			return nil, fmt.Errorf("%q is not a number such as 4 or 0.5", text)
		}
		return number, nil
	case time.Duration:
		return lenient.Duration(text, 0)
	case Seconds:
		duration, err := lenient.Duration(text, time.Second)
		if err != nil || duration%time.Second != 0 {
			return nil, fmt.Errorf("%q is not a whole number of seconds", text)
		}
		return Seconds(duration / time.Second), nil
	}
	return lenient.Trim(text), nil
}

// variable reads a value that is passed on to OpenTofu.
func variable(node *yaml.Node) (any, error) {
	keepText(node, map[*yaml.Node]bool{})
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, err
	}
	if _, err := json.Marshal(value); err != nil || value == nil {
		return nil, errors.New("this cannot be passed as JSON; quote its keys")
	}
	return value, nil
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
