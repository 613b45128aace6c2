// Package edge runs real HAProxies for tests, and sends requests through them.
//
// HAProxy dials its servers, if only to check them. Outside a lab's network, give it servers on loopback, or turn its
// checks there with the server option `addr 127.0.0.1`.
package edge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"hawser.dev/hawser/internal/cloud/haproxy/host"
	"hawser.dev/hawser/internal/cloud/haproxy/socket"
	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/tool"
)

// Options describe an HAProxy.
type Options struct {
	// Sections follow the global and defaults sections. A frontend sends each request to the backend that its
	// Host header names.
	Sections string
	// SetUp runs it as the guide does, so that its servers outlast reloads.
	SetUp bool
	// Level is its socket's, and admin by default.
	Level string
}

// HAProxy is one node.
type HAProxy struct {
	Options
	host.Host
	// Frontend is the address that takes requests.
	Frontend string
	process  *proc.Process
}

// Start starts an HAProxy. The caller stops it.
func Start(ctx context.Context, opts Options) (*HAProxy, error) {
	program, err := tool.Find("haproxy")
	if err != nil {
		return nil, err
	}
	// A test's own folder can be too long a path for a socket.
	dir, err := os.MkdirTemp("", "hawser-edge-")
	if err != nil {
		return nil, err
	}
	port, err := proc.FreePort()
	if err != nil {
		return nil, err
	}
	h := &HAProxy{Options: opts, Frontend: proc.Loopback(port), Host: host.Host{
		Socket:  filepath.Join(dir, "admin.sock"),
		Configs: []string{filepath.Join(dir, "haproxy.cfg")},
		Dir: filepath.Join(
			dir,
			"saved",
		),
		Program: program,
		Warn:    func(message string) { fmt.Fprintln(os.Stderr, message) },
	}}
	return h, h.Start(ctx)
}

// Run starts an HAProxy for the length of a test.
func Run(t testing.TB, opts Options) *HAProxy {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs HAProxy")
	}
	h, err := Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Remove)
	return h
}

// Node is its address in Hawser's configuration.
func (h *HAProxy) Node() string { return "unix:" + h.Socket }

const common = `global
    stats socket %s level %s
    maxconn 500
defaults
    mode http
    timeout connect 5s
    timeout client 1m
    timeout server 1m
frontend front
    bind %s
    use_backend %%[req.hdr(host)]
`

func (h *HAProxy) writeConfig() error {
	level := h.Level
	if level == "" {
		level = "admin"
	}
	return os.WriteFile(h.Configs[0], fmt.Appendf(nil, common+"%s\n", h.Socket, level, h.Frontend, h.Sections), 0o600)
}

// Start starts it again after a Kill, with the Options as they are now.
func (h *HAProxy) Start(ctx context.Context) error {
	config, err := h.Configs[0], h.writeConfig()
	if h.SetUp && err == nil {
		config, err = h.Merged(), h.BeforeStart(ctx)
	}
	if err == nil {
		h.process, err = proc.Start(h.Program, []string{"-W", "-db", "-f", config}, os.Environ())
	}
	if err != nil {
		return err
	}
	return h.process.Await(ctx, func(ctx context.Context) error {
		_, err := Worker(ctx, h.Socket)
		return err
	})
}

// Reload reloads it with the Options as they are now, and waits for the new process.
func (h *HAProxy) Reload(ctx context.Context) error {
	err := h.writeConfig()
	if h.SetUp && err == nil {
		err = h.BeforeReload(ctx)
	}
	if err != nil {
		return err
	}
	return AwaitReload(ctx, h.Socket, func() error { return h.process.Signal(syscall.SIGUSR2) })
}

// AwaitReload calls reload, and waits until another process answers on a socket.
func AwaitReload(ctx context.Context, path string, reload func() error) error {
	old, err := Worker(ctx, path)
	if err != nil {
		return err
	}
	// The master ignores signals while it starts a worker, which may answer already.
	for ctx.Err() == nil {
		if err := reload(); err != nil {
			return err
		}
		for range 200 {
			if now, err := Worker(ctx, path); err == nil && now != old {
				return nil
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
	return ctx.Err()
}

// Worker returns the ID of the process that answers on a socket.
func Worker(ctx context.Context, path string) (pid int, _ error) {
	info, err := Ask(ctx, path, "show info")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(info, "\nPid:")
	_, err = fmt.Sscan(rest, &pid)
	return pid, err
}

// Ask sends one line to a socket, as a person would.
func Ask(ctx context.Context, path, line string) (string, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", path)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_, err = fmt.Fprintln(conn, line)
	err = errors.Join(err, conn.SetDeadline(time.Now().Add(5*socket.Patience)))
	reply, readErr := io.ReadAll(conn)
	return string(reply), errors.Join(err, readErr)
}

// Freeze makes it hang: it takes connections, and answers none.
func (h *HAProxy) Freeze(ctx context.Context) (thaw func(), _ error) {
	pid, err := Worker(ctx, h.Socket)
	if err != nil {
		return nil, err
	}
	thaw = func() { _ = syscall.Kill(pid, syscall.SIGCONT) } // It may have been killed since.
	return thaw, syscall.Kill(pid, syscall.SIGSTOP)
}

// Kill ends it with nothing saved, and waits until its socket is dead.
func (h *HAProxy) Kill() {
	_ = h.process.Stop() // The master ends its workers, and exits with the signal's status.
}

// Remove ends it, and deletes its files.
func (h *HAProxy) Remove() {
	h.Kill()
	_ = os.RemoveAll(filepath.Dir(h.Socket)) // It is only a temporary folder.
}

// Log is what it has printed since its start.
func (h *HAProxy) Log() string { return h.process.Log() }
