package tofu

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// KillDelay is how long an interrupted run has to save its state.
const KillDelay = 15 * time.Second

// ErrKilled marks a run that ended without a chance to save its state.
var ErrKilled = errors.New("the run was killed")

// withheld lists the prefixes of variables that lead to Kubernetes, steer the CLI, or make it log requests.
var withheld = []string{
	"KUBE", "TF_CLI_ARGS", "TF_LOG", "TF_HTTP_", "TF_WORKSPACE", "TF_DATA_DIR", "TF_ENCRYPTION",
	"TF_REATTACH_PROVIDERS", "TF_INPUT", "TF_STATE_PERSIST_INTERVAL", "TF_PLUGIN_CACHE", "OS_DEBUG",
}

// Without returns the variables that start with none of the prefixes.
func Without(environment []string, prefixes ...string) []string {
	return slices.DeleteFunc(slices.Clone(environment), func(entry string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

// run starts the binary. When ctx ends it is interrupted, and only later killed.
func (w *Workspace) run(ctx context.Context, stdout io.Writer, args ...string) error {
	// Linux sends the parent-death signal when the starting thread ends, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	stderr, diagnostics := &cappedBuffer{limit: 16 << 10}, &diagnostics{resources: map[string]string{}}
	cmd := exec.CommandContext(ctx, w.runner.binary, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = w.dir, w.environment, processAttributes()
	cmd.Stdout, cmd.Stderr = cmp.Or[io.Writer](stdout, diagnostics), stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = KillDelay
	err := cmd.Run()
	if cmd.ProcessState == nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	// This ends the providers and provisioners that it left behind. Usually there are none.
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)

	message := w.redact(cmp.Or(strings.Join(diagnostics.errors, "; "), stderr.String()))
	switch {
	case cmd.ProcessState.Success():
		return nil
	case cmd.ProcessState.ExitCode() > 1: // A crash. An error that the CLI handles gives 1.
		return fmt.Errorf("%s: %w: %s", args[0], ErrKilled, cmp.Or(message, err.Error()))
	case !cmd.ProcessState.Exited():
		return fmt.Errorf("%s: %w: %w", args[0], ErrKilled, cmp.Or(context.Cause(ctx), err))
	case ctx.Err() != nil:
		return fmt.Errorf("%s was interrupted: %w", args[0], context.Cause(ctx))
	}
	failed := &FailedError{
		message:   args[0] + " failed: " + cmp.Or(message, err.Error()),
		Resources: map[string]string{},
	}
	for address, why := range diagnostics.resources {
		failed.Resources[address] = w.redact(why)
	}
	return failed
}

// FailedError is a command that ended in errors of its own.
type FailedError struct {
	message string
	// Resources has the errors that are about one resource, by its address.
	Resources map[string]string
}

func (e *FailedError) Error() string { return e.message }

// cappedBuffer keeps the start of what is written to it.
type cappedBuffer struct {
	data       []byte
	limit      int
	overflowed bool
}

func (c *cappedBuffer) Write(p []byte) (int, error) {
	room := min(len(p), c.limit-len(c.data))
	c.data, c.overflowed = append(c.data, p[:room]...), c.overflowed || room < len(p)
	return len(p), nil
}

func (c *cappedBuffer) String() string { return string(c.data) }

// diagnostics picks the errors out of the CLI's stream of JSON lines.
type diagnostics struct {
	line      cappedBuffer
	errors    []string
	resources map[string]string
}

func (d *diagnostics) Write(p []byte) (int, error) {
	d.line.limit = 1 << 20
	for part := range bytes.Lines(p) {
		_, _ = d.line.Write(part)
		if !bytes.HasSuffix(part, []byte("\n")) {
			break
		}
		var message struct {
			Diagnostic struct {
				Severity, Summary, Detail, Address string
				Range                              struct {
					Filename string
					Start    struct{ Line int }
				}
			}
		}
		err := json.Unmarshal(d.line.data, &message)
		found := message.Diagnostic
		isError := err == nil && found.Severity == "error"
		if isError && found.Address != "" {
			d.resources[found.Address] = strings.Trim(found.Summary+": "+found.Detail, ": ")
		}
		if isError && len(d.errors) < 5 {
			if found.Address == "" && found.Range.Filename != "" {
				found.Address = fmt.Sprintf("%s:%d", found.Range.Filename, found.Range.Start.Line)
			}
			d.errors = append(d.errors, strings.Trim(found.Address+": "+found.Summary+": "+found.Detail, ": "))
		}
		d.line.data = d.line.data[:0]
	}
	return len(p), nil
}

var (
	secretName = regexp.MustCompile(`(?i)^[^=]*(PASSWORD|SECRET|TOKEN)[^=]*=`)
	privateKey = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*-----|$)`)
	// boilerplate is gophercloud's preamble, which would push the cloud's own message out of an event.
	boilerplate = regexp.MustCompile(
		`Expected HTTP response code \[[0-9 ]*\] when accessing \[[^\]]*\], but got (\d+) instead`,
	)
)

// redact makes one line that is fit for a log or an event.
func (w *Workspace) redact(text string) string {
	secrets := slices.Clone(w.job.Secrets)
	for _, entry := range w.environment {
		if secretName.MatchString(entry) {
			secrets = append(secrets, entry[strings.Index(entry, "=")+1:])
		}
	}
	return oneLine(boilerplate.ReplaceAllString(Redact(text, secrets), "HTTP $1"))
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Redact removes private keys from text, and each line of the secrets.
func Redact(text string, secrets []string) string {
	text = privateKey.ReplaceAllString(text, "(redacted)")
	for _, secret := range secrets {
		for line := range strings.Lines(secret) {
			line = strings.TrimSpace(line)
			if len(line) >= 4 {
				text = strings.ReplaceAll(text, line, "(redacted)")
			}
		}
	}
	return text
}
