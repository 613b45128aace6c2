package openstack

import (
	"cmp"
	"maps"
	"slices"

	"hawser.dev/hawser/internal/provision/expression"
	"hawser.dev/hawser/internal/provision/model"
)

// unsafeInExpression is what would end a line of HAProxy's configuration early, or be changed on its way there.
const unsafeInExpression = ` "'#\` + markup

func checkExpressions(m model.Match) error {
	if m.Type.IsExpression() {
		if _, err := m.PathExpression(); err != nil {
			return err
		}
	}
	written := m.HeaderExpressions.Map()
	for _, name := range slices.Sorted(maps.Keys(written)) {
		e, err := expression.Parse(written[name], expression.Whole)
		if err := cmp.Or(err, checkHeaderName(name)); err != nil {
			return err
		}
		if e.Names(',') {
			return errComma(name)
		}
	}
	return nil
}

// expressionRules returns a rule for each regular expression of a match that has passed checkExpressions.
func expressionRules(m model.Match) map[string]rule {
	rules := map[string]rule{}
	if m.Type.IsExpression() {
		e, _ := m.PathExpression()
		rules["path"] = rule{Type: "PATH", Compare: "REGEX", Value: e.Write(unsafeInExpression)}
	}
	for name, text := range m.HeaderExpressions.Map() {
		e, _ := expression.Parse(text, expression.Whole)
		rules["expression for "+name] = rule{
			Type: "HEADER", Key: name, Compare: "REGEX", Value: e.Write(unsafeInExpression),
		}
	}
	return rules
}
