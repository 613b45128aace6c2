package webhook

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/binding/resolve"
)

// This file puts the sleep into a command that a container already has as its preStop hook.

var (
	shells = []string{"sh", "bash", "ash", "dash"}
	// leadingSleep finds the duration in a script that does nothing else until it has slept.
	leadingSleep = regexp.MustCompile(
		`^\s*(?:[\w/]*/)?sleep[ \t]+(` + resolve.SleepArgument + `)[ \t]*(?:$|;|&&|\|\||\n)`,
	)
	// shortOptions is a word such as -c or -euo.
	shortOptions = regexp.MustCompile(`^-[a-zA-Z]+$`)
)

// sleepingFirst returns a hook's command, changed as far as it takes to begin with a sleep of so many seconds.
// It returns nil for one that is neither a sleep nor a shell's script: its image may have no shell to run two commands.
func sleepingFirst(hook *corev1.ExecAction, seconds int64) []string {
	if hook == nil {
		return nil
	}
	command, longer := slices.Clone(hook.Command), fmt.Sprint(seconds)
	tooShort := func(argument string) bool {
		return resolve.SleepDuration(argument) < time.Duration(seconds)*time.Second
	}
	if len(command) == 2 && leadingSleep.MatchString(strings.Join(command, " ")) {
		if tooShort(command[1]) {
			command[1] = longer
		}
		return command
	}
	i, found := findScript(command)
	if !found {
		return nil
	}
	script := command[i]
	switch at := leadingSleep.FindStringSubmatchIndex(script); {
	case at == nil:
		// A sleep further on does not count, since the script may have stopped the server by then.
		// If the image has no sleep, the script still has to run, also under -e.
		command[i] = "sleep " + longer + " || true; " + script
	case tooShort(script[at[2]:at[3]]):
		command[i] = script[:at[2]] + longer + script[at[3]:]
	}
	return command
}

// findScript returns the place of the script in a command such as bash -e -o pipefail -c SCRIPT.
func findScript(command []string) (at int, found bool) {
	if len(command) == 0 || !slices.Contains(shells, path.Base(command[0])) {
		return 0, false
	}
	for at = 1; at < len(command) && shortOptions.MatchString(command[at]); at++ {
		options := command[at]
		found = found || strings.Contains(options, "c")
		at += strings.Count(strings.ToLower(options), "o") // Each takes the next word as its value.
	}
	// After a word such as --, which this does not know, the script's place is not certain.
	return at, found && at < len(command) && !strings.HasPrefix(command[at], "-") &&
		!strings.HasPrefix(command[at], "+")
}
