package elbsim

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

// ActionsIn returns the actions that the IAM policies in these files name, for AllowOnly.
func ActionsIn(files ...string) (actions []Action, _ error) {
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		var policy struct{ Statement []struct{ Action []string } }
		if err := json.Unmarshal(text, &policy); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		for _, statement := range policy.Statement {
			for _, action := range statement.Action {
				_, name, _ := strings.Cut(action, ":")
				actions = append(actions, Action(name))
			}
		}
	}
	return actions, nil
}
