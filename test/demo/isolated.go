package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

// The demo starts itself again for each of these roles.
const (
	roleVariable                 = "HAWSER_DEMO_ROLE"
	trialRole, tourRole, podRole = "trial", "tour", "pod"
)

func again(ctx context.Context, role string, env ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(append(os.Environ(), roleVariable+"="+role), env...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd, errors.Join(err, isolate(cmd))
}

// tryIsolation returns why this machine cannot give the tour a network of its own, or nil.
func tryIsolation(ctx context.Context) error {
	trial, err := again(ctx, trialRole)
	if err != nil {
		return err
	}
	if out, err := trial.CombinedOutput(); err != nil {
		return fmt.Errorf("%w %s", err, strings.TrimSpace(string(out)))
	}
	return nil
}

// runIsolated gives the tour in a network of its own. Nothing can be downloaded from there.
func runIsolated(ctx context.Context) error {
	hawser, buildErr := sandbox.HawserBinary()
	_, findErr := tool.Find("haproxy")
	tour, err := again(ctx, tourRole, "HAWSER_BINARY="+hawser)
	if err := errors.Join(buildErr, findErr, err); err != nil {
		return err
	}
	tour.Stdout, tour.Stderr = os.Stdout, os.Stderr
	return tour.Run()
}

// startPod starts a process that answers at a pod's address. Like many servers, it ends at once when it is told to.
func startPod(name, address string) (stop func(), _ error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process, err := proc.Start(self, []string{name, address}, []string{roleVariable + "=" + podRole})
	if err != nil {
		return nil, err
	}
	return process.Kill, process.Await(context.Background(), proc.Answers(&http.Client{}, "http://"+address))
}

func servePod(name, address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, name) // A client that has gone counts that itself.
	}))
}
