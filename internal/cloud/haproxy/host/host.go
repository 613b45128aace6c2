// Package host runs on an HAProxy's own machine, and carries Hawser's servers over reloads and restarts.
//
// HAProxy forgets a server that was added at run time, and a second file cannot add to a backend. So HAProxy is
// started from a copy of the user's configuration, into which the servers are written. Nothing here needs Kubernetes.
package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
)

// Host is one HAProxy, seen from its machine.
type Host struct {
	// Socket is the path of a stats socket.
	Socket string
	// Configs are the user's files and folders, as HAProxy's -f takes them. They are only read.
	Configs []string
	// Dir has the saved servers, and the configuration that HAProxy runs.
	Dir string
	// Program is HAProxy's, and Args are what else it is started with.
	Program string
	Args    []string
	// Warn is told what is left out.
	Warn func(message string)
}

// Merged is the file that HAProxy has to be started with.
func (h Host) Merged() string { return filepath.Join(h.Dir, "haproxy.cfg") }

// BeforeReload writes the configuration with the servers that HAProxy has now.
// If it fails, the reload must not go on: it would drop servers, or meet a file that does not parse.
func (h Host) BeforeReload(ctx context.Context) error {
	servers, err := h.save(ctx)
	if err == nil {
		err = h.merge(ctx, servers)
	}
	if err != nil {
		return fmt.Errorf("%w\nHAProxy is not reloaded, and goes on as it is", err)
	}
	return nil
}

// BeforeStart writes the configuration with the servers that were saved last.
// It fails only for the user's own files: an HAProxy without those servers is better than none.
func (h Host) BeforeStart(ctx context.Context) error {
	servers, err := h.load()
	if err != nil {
		h.Warn(fmt.Sprintf("HAProxy starts without the saved servers, until Hawser adds them again: %v", err))
	}
	err = h.merge(ctx, servers)
	if _, theirs := errors.AsType[ownFileError](err); err == nil || theirs {
		return err
	}
	return h.merge(ctx, saved{Backends: h.accepted(ctx, servers.Backends)})
}

// accepted returns the backends whose servers HAProxy takes. It tries them by halves, since there can be hundreds.
func (h Host) accepted(ctx context.Context, backends []savedBackend) []savedBackend {
	quiet := h
	quiet.Warn = func(string) {}
	err := quiet.merge(ctx, saved{Backends: backends})
	switch {
	case err == nil || len(backends) == 0:
		return backends
	case len(backends) == 1:
		h.Warn(fmt.Sprintf("backend %s starts without its saved servers, until Hawser adds them again: %v",
			backends[0].Name, err))
		return nil
	}
	half := len(backends) / 2
	return slices.Concat(h.accepted(ctx, backends[:half]), h.accepted(ctx, backends[half:]))
}

// ownFileError is a fault in the user's own configuration.
type ownFileError struct{ error }

func (h Host) merge(ctx context.Context, servers saved) error {
	files, err := readConfigs(h.Configs)
	if err != nil {
		return ownFileError{err}
	}
	if slices.ContainsFunc(files, func(f configFile) bool { return filepath.Dir(f.path) == filepath.Clean(h.Dir) }) {
		return ownFileError{fmt.Errorf("--file names a file in %s, which Hawser writes; name your own file", h.Dir)}
	}
	merged := mergeInto(files, servers, h.Dir)
	for _, warning := range merged.warnings {
		h.Warn(warning)
	}
	if err := h.writeStates(merged.states); err != nil {
		return err
	}

	draft, err := renameio.NewPendingFile(h.Merged(), renameio.WithTempDir(h.Dir), renameio.WithPermissions(private))
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // A draft that stays does no harm.
	if _, err := draft.WriteString(merged.text); err != nil {
		return err
	}
	if err := h.check(ctx, draft.Name()); err != nil {
		// If the fault is the user's, HAProxy's words should name their file and their line.
		if theirs := h.check(ctx, h.Configs...); theirs != nil {
			return ownFileError{theirs}
		}
		return fmt.Errorf("your configuration is valid, but not with Hawser's servers in it; "+
			"see server-options in Hawser's configuration: %w", err)
	}
	return draft.CloseAtomicallyReplace()
}

// private is the mode of what is written, since a configuration may have passwords.
const private = 0o600

func (h Host) check(ctx context.Context, configs ...string) error {
	args := append([]string{"-W", "-c"}, h.Args...)
	for _, config := range configs {
		args = append(args, "-f", config)
	}
	if out, err := exec.CommandContext(ctx, h.Program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s -c: %w\n%s", h.Program, err, out)
	}
	return nil
}

// writeStates makes these the only files of server states. HAProxy reads them once, as it starts.
func (h Host) writeStates(states map[string]string) error {
	if err := os.MkdirAll(h.Dir, 0o700); err != nil {
		return err
	}
	old, err := fs.Glob(os.DirFS(h.Dir), "*"+stateSuffix)
	errs := []error{err}
	for _, name := range old {
		if _, stays := states[name]; !stays {
			errs = append(errs, os.Remove(filepath.Join(h.Dir, name)))
		}
	}
	for name, text := range states {
		errs = append(errs, renameio.WriteFile(filepath.Join(h.Dir, name), []byte(text), private))
	}
	return errors.Join(errs...)
}
