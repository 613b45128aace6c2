package config

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"hawser.dev/hawser/internal/lenient"
)

// maxNodes stops anchors that refer to each other from expanding without end.
const maxNodes = 100_000

// decoder fills structs from YAML by their json tags. Unlike the libraries' decoders it
// forgives spelling, keeps a scalar's text (a password of 0123 stays that) and names the line.
type decoder struct {
	class    Class
	warnings []string
	nodes    int
}

func isEmpty(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && (n.Tag == "!!null" || lenient.Trim(n.Value) == "")
}

func follow(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func errorAt(n *yaml.Node, place, format string, args ...any) error {
	if place == "" {
		place = "the file"
	}
	return fmt.Errorf("line %d: %s: %s", n.Line, place, fmt.Sprintf(format, args...))
}

func (d *decoder) decode(n *yaml.Node, out reflect.Value, place string) error {
	// YAML takes the start of an unquoted password such as !secret or &secret for markup, and drops it.
	if n = follow(n); n != nil && n.Kind == yaml.ScalarNode &&
		(n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str" || n.Anchor != "" && isEmpty(n)) {
		return errorAt(n, place, "a value that starts with ! or & needs quotes")
	}
	if isEmpty(n) {
		return nil
	}
	if d.nodes++; d.nodes > maxNodes {
		return errorAt(n, place, "the anchors expand too far")
	}
	switch out.Kind() {
	case reflect.Pointer:
		if out.IsNil() {
			out.Set(reflect.New(out.Type().Elem()))
		}
		return d.decode(n, out.Elem(), place)
	case reflect.Struct, reflect.Map:
		return d.section(n, out, place)
	case reflect.Slice:
		items := n.Content
		if n.Kind != yaml.SequenceNode {
			items = []*yaml.Node{n}
		}
		out.Set(reflect.MakeSlice(out.Type(), len(items), len(items)))
		for i, item := range items {
			if err := d.decode(item, out.Index(i), fmt.Sprintf("%s[%d]", place, i)); err != nil {
				return err
			}
		}
		return nil
	case reflect.Interface:
		var value any
		keepText(n, map[*yaml.Node]bool{})
		if err := n.Decode(&value); err != nil {
			return errorAt(n, place, "%v", err)
		}
		if _, err := json.Marshal(value); err != nil || value == nil {
			return errorAt(n, place, "this cannot be passed as JSON; quote its keys")
		}
		out.Set(reflect.ValueOf(value))
		return nil
	}
	if n.Kind != yaml.ScalarNode {
		return errorAt(n, place, "expected a single value, not a list or a section")
	}
	if err := setScalar(out, n.Value); err != nil {
		return errorAt(n, place, "%v", err)
	}
	return nil
}

// keepText makes strings of the numbers and dates that would not come out as they were written, such as
// the account 012345678901 or the version 1.10. OpenTofu converts a string where it needs a number.
func keepText(n *yaml.Node, seen map[*yaml.Node]bool) {
	if n = follow(n); seen[n] {
		return
	}
	seen[n] = true
	if n.Tag == "!!int" || n.Tag == "!!float" || n.Tag == "!!timestamp" {
		if value := any(nil); n.Decode(&value) != nil || fmt.Sprint(value) != n.Value {
			n.Tag = "!!str"
		}
	}
	for _, child := range n.Content {
		keepText(child, seen)
	}
}

func (d *decoder) section(n *yaml.Node, out reflect.Value, place string) error {
	if n.Kind != yaml.MappingNode {
		return errorAt(n, place, "expected a section of `key: value` lines")
	}
	if err := d.merges(n, out, place); err != nil {
		return err
	}
	seen := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		if key.Tag == "!!merge" {
			continue
		}
		name := lenient.Trim(key.Value)
		var target reflect.Value
		if out.Kind() == reflect.Map {
			target = reflect.New(out.Type().Elem()).Elem()
			if target.Type() == reflect.TypeFor[Class]() {
				target.Set(reflect.ValueOf(d.class))
			}
		} else if field, ok := findField(out.Type(), name); ok {
			name, target = keyOf(field), out.FieldByIndex(field.Index)
		} else if place == "" && name == "apiVersion" {
			return errorAt(key, place, "this is a Kubernetes manifest; pass the file that it holds")
		} else {
			d.warnings = append(d.warnings, fmt.Sprintf("line %d: the unknown key %s is ignored; the nearest known one is %s",
				key.Line, join(place, name), join(place, lenient.Nearest(name, keysOf(out.Type())))))
			continue
		}
		if line, twice := seen[name]; twice {
			return errorAt(key, join(place, name), "already set on line %d; keep one", line)
		}
		seen[name] = key.Line
		if err := d.decode(value, target, join(place, name)); err != nil {
			return err
		}
		if out.Kind() == reflect.Map {
			if out.IsNil() {
				out.Set(reflect.MakeMap(out.Type()))
			}
			out.SetMapIndex(reflect.ValueOf(name).Convert(out.Type().Key()), target)
		}
	}
	return nil
}

// merges applies `<<: *anchor` first, so that the section's own keys win.
func (d *decoder) merges(n *yaml.Node, out reflect.Value, place string) error {
	for i := 0; i+1 < len(n.Content); i += 2 {
		if n.Content[i].Tag != "!!merge" {
			continue
		}
		sources := []*yaml.Node{n.Content[i+1]}
		if sources[0].Kind == yaml.SequenceNode {
			sources = sources[0].Content
		}
		for j := len(sources) - 1; j >= 0; j-- {
			if err := d.decode(sources[j], out, place); err != nil {
				return err
			}
		}
	}
	return nil
}

func setScalar(out reflect.Value, text string) error {
	switch {
	case out.Type() == reflect.TypeFor[Secret]():
		out.SetString(text)
	case out.Type() == reflect.TypeFor[time.Duration]():
		d, err := lenient.Duration(text, 0)
		out.SetInt(int64(d))
		return err
	case out.Type() == reflect.TypeFor[Seconds]():
		d, err := lenient.Duration(text, time.Second)
		if err != nil || d%time.Second != 0 {
			return fmt.Errorf("%q is not a whole number of seconds", text)
		}
		out.SetInt(int64(d / time.Second))
	case out.Kind() == reflect.String:
		out.SetString(lenient.Trim(text))
	case out.Kind() == reflect.Bool:
		b, err := lenient.Bool(text)
		out.SetBool(b)
		return err
	case out.CanInt():
		n, err := lenient.Int(text, 0, math.MaxInt32)
		out.SetInt(int64(n))
		return err
	default:
		return fmt.Errorf("a value of type %s cannot be set from text", out.Type())
	}
	return nil
}

func keyOf(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

func keysOf(t reflect.Type) []string {
	var keys []string
	for _, field := range reflect.VisibleFields(t) {
		if key := keyOf(field); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

func findField(t reflect.Type, name string) (reflect.StructField, bool) {
	if name = lenient.Key(name); name != "" {
		for _, field := range reflect.VisibleFields(t) {
			if name == lenient.Key(keyOf(field)) || name == lenient.Key(field.Tag.Get("alias")) {
				return field, true
			}
		}
	}
	return reflect.StructField{}, false
}

func join(place, key string) string {
	if place == "" {
		return key
	}
	return place + "." + key
}
