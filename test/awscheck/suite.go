package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	backend "hawser.dev/hawser/internal/cloud/aws"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/test/contract"
)

// suiteCommand is the argument with which this program is its own child.
const suiteCommand = "suite"

// suite is what the child is given to work with, on its standard input.
type suite struct {
	TargetGroups  []string
	SecurityGroup string
	Network       network
	Lag           time.Duration
}

// runSuite makes the suite's groups, and waits for the child that runs it.
func (a *account) runSuite(ctx context.Context) (err error) {
	s := suite{TargetGroups: make([]string, contract.Pools()), Network: a.network, Lag: a.lag}
	for i := range s.TargetGroups {
		if s.TargetGroups[i], err = a.newTargetGroup(ctx); err != nil {
			return err
		}
	}
	if s.SecurityGroup, err = a.newSecurityGroup(ctx); err != nil {
		return err
	}
	if err := a.settle(ctx); err != nil {
		return err
	}
	input, err := json.Marshal(s)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	fmt.Println("\nThe contract suite:")
	child := exec.CommandContext(ctx, self, suiteCommand)
	child.Stdin, child.Stdout, child.Stderr = bytes.NewReader(input), os.Stdout, os.Stderr
	if err := child.Run(); err != nil {
		return fmt.Errorf("the contract suite failed: %w", err)
	}
	return nil
}

// suiteMain is the child. It exits as go test does.
func suiteMain() {
	var s suite
	if err := json.NewDecoder(os.Stdin).Decode(&s); err != nil {
		fmt.Fprintln(os.Stderr, "test-aws: only make test-aws can start the suite:", err)
		os.Exit(2)
	}
	os.Args = []string{os.Args[0], "-test.v"}
	tests := []testing.InternalTest{{Name: "TargetGroups", F: s.testTargetGroups}, {Name: "Rules", F: s.testRules}}
	testing.Main(regexp.MatchString, tests, nil, nil)
}

func newBackend() *backend.Cloud { return backend.New(config.Default(), slog.Default()) }

func (s suite) testTargetGroups(t *testing.T) {
	a, err := connect(t.Context(), s.Lag)
	must(t, err)
	metered := newMetered(newBackend())
	unused := s.TargetGroups
	contract.Run(t, func(t *testing.T) contract.Pool {
		arn := unused[0]
		unused = unused[1:]
		parsed, invalid := cloud.ParseGroupARN(arn)
		if invalid != nil {
			t.Fatal(invalid)
		}
		// The suite checks that a target which someone else registered stays.
		must(t, group{a, arn}.register(t.Context(), target(s.Network.Inside[3], "")))
		must(t, a.settle(t.Context()))
		return contract.Pool{
			Backend: metered,
			Spec:    v1beta1.TargetBindingSpec{AWS: &v1beta1.AWSPool{TargetGroupARN: arn}},
			ByName: &v1beta1.TargetBindingSpec{
				AWS: &v1beta1.AWSPool{TargetGroupName: parsed.Name, Region: parsed.Region},
			},
			Addresses: [3]string(s.Network.Inside[:3]),
			Refused:   publicAddress,
			Lag:       s.Lag,
			Writes:    func() int { return int(metered.writes.Load()) },
			Delete: func() {
				must(t, a.deleteTargetGroup(t.Context(), arn))
				must(t, a.settle(t.Context()))
			},
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
