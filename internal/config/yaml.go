package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"hawser.dev/hawser/internal/lenient"
)

// onlyDocument returns the root of the one document that is not empty, or nil if there is none.
func onlyDocument(text string) (*yaml.Node, error) {
	if lenient.Trim(text) == "" {
		return nil, nil // To YAML, a tab alone is a syntax error.
	}
	var root *yaml.Node
	documents := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explainSyntax(text, err)
		case len(document.Content) == 0 || isEmpty(document.Content[0]):
			continue
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document starts here; merge it into the first",
				document.Line)
		}
		root = document.Content[0]
	}
}

// pasted are the usual causes of a syntax error, none of which the parser's message names.
var pasted = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence; remove it"},
	{regexp.MustCompile(`(?m)^ *\t\s*[^\s#]`), "is indented with a tab; use spaces"},
	{regexp.MustCompile(`(?m)(^ *|:)\x{A0}`), "has a no-break space; use a plain one"},
}

func explainSyntax(text string, err error) error {
	if strings.Contains(err.Error(), "unknown anchor") {
		// The parser's message would quote what may be a password.
		return errors.New("a value starts with * and names no anchor; put it in quotes")
	}
	for _, p := range pasted {
		if at := p.pattern.FindStringIndex(text); at != nil {
			return fmt.Errorf("%w; line %d %s", err, 1+strings.Count(text[:at[0]], "\n"), p.cause)
		}
	}
	return err
}

func isEmpty(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && (n.Tag == "!!null" || lenient.Trim(n.Value) == "")
}

// lostToMarkup reports whether YAML took an unquoted value, such as the password !secret or &secret, for markup.
func lostToMarkup(n *yaml.Node) bool {
	tagged := n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str"
	return n.Kind == yaml.ScalarNode && (tagged || n.Anchor != "" && isEmpty(n))
}

func follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// keepText makes strings of the numbers and dates that would not come out as they were written, such as
// the account 012345678901 or the version 1.10. OpenTofu converts a string where it needs a number.
func keepText(n *yaml.Node, seen map[*yaml.Node]bool) {
	n = follow(n)
	if seen[n] {
		return
	}
	seen[n] = true
	if n.Tag == "!!int" || n.Tag == "!!float" || n.Tag == "!!timestamp" {
		var value any
		if err := n.Decode(&value); err != nil || fmt.Sprint(value) != n.Value {
			n.Tag = "!!str"
		}
	}
	for _, child := range n.Content {
		keepText(child, seen)
	}
}
