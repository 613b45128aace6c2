package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"hawser.dev/hawser/internal/inspect"
)

// format is the value of --output.
type format string

const (
	formatText format = "text"
	// formatWide is text with whole ARNs and every column, whatever the terminal's width.
	formatWide format = "wide"
	formatJSON format = "json"
)

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	*f = format(strings.ToLower(value))
	if *f != formatText && *f != formatWide && *f != formatJSON {
		return errors.New("write wide, text or json")
	}
	return nil
}

func (f *format) addFlag(cmd *cobra.Command) {
	*f = formatText
	cmd.Flags().VarP(f, "output", "o", "text, wide or json")
	formats := cobra.FixedCompletions([]string{"text", "wide", "json"}, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc("output", formats) // It fails only for an unknown flag.
}

// print writes value as JSON, or has draw write it for people.
func (f format) print(cmd *cobra.Command, value any, draw func(*screen)) error {
	if f == formatJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	s := f.screen(cmd.OutOrStdout())
	draw(s)
	return s.err
}

// running returns the screen for what a command says along the way. With JSON, the result is all that is printed.
func (f format) running(cmd *cobra.Command) *screen {
	if f == formatJSON {
		return newScreen(io.Discard)
	}
	return f.screen(cmd.OutOrStdout())
}

func warn(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
}

// confirm returns an error unless --yes was passed or the user answers the question with yes.
func confirm(cmd *cobra.Command, yes bool, question string) error {
	if yes {
		return nil
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
	}
	return errors.New("nothing was changed; answer yes, or pass --yes")
}

// screen writes text for people.
type screen struct {
	out    io.Writer
	colour bool
	// width is the terminal's. It is 0 where lines may have any length.
	width int
	wide  bool
	err   error
}

func newScreen(out io.Writer) *screen {
	s := &screen{out: out}
	file, isFile := out.(*os.File)
	if isFile && term.IsTerminal(int(file.Fd())) {
		s.colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		s.width, _, _ = term.GetSize(int(file.Fd()))
	}
	return s
}

func (f format) screen(out io.Writer) *screen {
	s := newScreen(out)
	if f == formatWide {
		s.wide, s.width = true, 0
	}
	return s
}

// pool returns a pool's name, unless -o wide asks for its ARN.
func (s *screen) pool(id string) string {
	if s.wide {
		return id
	}
	return inspect.PoolName(id)
}

// naming returns text with a pool's ARN shown as pool would.
func (s *screen) naming(id, text string) string { return strings.ReplaceAll(text, id, s.pool(id)) }

// tinted is text that a terminal shows in the colour of a level.
type tinted struct {
	level inspect.Level
	text  string
}

var (
	colours = map[inspect.Level]string{
		inspect.OK:      "32",
		inspect.Warning: "33",
		inspect.Failure: "31",
		inspect.Unknown: "36",
	}
	marks = map[inspect.Level]string{
		inspect.OK:      "✓",
		inspect.Warning: "!",
		inspect.Failure: "✗",
		inspect.Unknown: "?",
	}
)

func mark(level inspect.Level) tinted { return tinted{level, marks[level]} }

// line is Printf with a line break. Tenants and clouds write much of what is shown,
// so no argument may steer the terminal.
func (s *screen) line(pattern string, args ...any) {
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			args[i] = printable(arg)
		case tinted:
			args[i] = printable(arg.text)
			if s.colour && arg.level != "" {
				args[i] = "\x1b[" + colours[arg.level] + "m" + printable(arg.text) + "\x1b[0m"
			}
		}
	}
	_, err := io.WriteString(s.out, strings.TrimRight(fmt.Sprintf(pattern, args...), " ")+"\n")
	s.err = cmp.Or(s.err, err)
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func cells(texts ...string) []tinted {
	row := make([]tinted, len(texts))
	for i, text := range texts {
		row[i].text = text
	}
	return row
}

// node is one line of a tree.
type node struct {
	tinted
	children []node
}

func findingNode(f inspect.Finding) node {
	n := node{tinted: tinted{f.Level, f.Subject + ": " + f.Message}}
	if f.Fix != "" {
		n.children = []node{{tinted: tinted{text: "fix: " + f.Fix}}}
	}
	return n
}

// tree prints n after first, and its children after rest.
func (s *screen) tree(n node, first, rest string) {
	// Further lines go under the text, beside the branch that leads to the children.
	below := rest + "  "
	if len(n.children) > 0 {
		below = rest + "│ "
	}
	for i, part := range s.wrap(n.text, length(below)) {
		switch {
		case i > 0:
			s.line("%s%s", below, part)
		case n.level == "":
			s.line("%s%s", first, part)
		default:
			s.line("%s%s %s", first, mark(n.level), part)
		}
	}
	for i, child := range n.children {
		if i < len(n.children)-1 {
			s.tree(child, rest+"├─ ", rest+"│  ")
		} else {
			s.tree(child, rest+"└─ ", rest+"   ")
		}
	}
}

func (s *screen) findings(found []inspect.Finding) {
	for _, f := range found {
		s.tree(findingNode(f), "", "  ")
	}
}

func failures(found []inspect.Finding) (count int) {
	for _, f := range found {
		if f.Level == inspect.Failure {
			count++
		}
	}
	return count
}

var stateLevels = map[inspect.State]inspect.Level{
	inspect.Ready:       inspect.OK,
	inspect.Reconciling: inspect.Warning,
	inspect.Deleted:     inspect.Warning,
	inspect.Moved:       inspect.Warning,
	inspect.Unclaimed:   inspect.Warning,
	inspect.Ignored:     inspect.Warning,
	inspect.NotServing:  inspect.Failure,
	inspect.Stalled:     inspect.Failure,
}
