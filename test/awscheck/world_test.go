package main

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

// world is a stand-in for AWS on loopback. The check's environment leads nowhere else.
type world struct {
	t   *testing.T
	sim *elbsim.Sim
	env []string
	aws aws.Config
	vpc string
	// before is what the account holds besides the check's own.
	before []string
}

var build = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("make", "-C", "../..", "bin/awscheck").CombinedOutput()
})

func prepare(t *testing.T) {
	tool.SkipIfShort(t)
	t.Parallel()
	if out, err := build(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func simulated(t *testing.T, opts elbsim.Options) *world {
	prepare(t)
	opts.CreatedGroups.LoadBalancer = elbsim.NoLoadBalancer
	sim := elbsim.Run(t, opts)
	return &world{t: t, sim: sim, env: sim.Env(), aws: sim.AWSConfig(), vpc: elbsim.DefaultVPC}
}

func (w *world) exec(program string, args ...string) *proc.Process {
	w.t.Helper()
	// The make that runs these tests must not hand its own variables down.
	own := []string{"AWS_REGION=" + elbsim.DefaultRegion, "MAKEFLAGS=", "VPC=", "CONFIRM=", "CLEAN=", "AWSFLAGS="}
	p, err := proc.Start(program, args, sandbox.Environ(slices.Concat(own, w.env)...))
	must(w.t, err)
	w.t.Cleanup(p.Kill)
	return p
}

func (w *world) make(variables ...string) *proc.Process {
	return w.exec("make", append([]string{"-C", "../..", "test-aws"}, variables...)...)
}

// start runs the program that make would, which spares each test a build.
func (w *world) start(flags ...string) *proc.Process {
	usual := []string{"-vpc=" + w.vpc, "-confirm=" + consent, "-lag=0"}
	return w.exec(filepath.Join("..", "..", "bin", "awscheck"), append(usual, flags...)...)
}

// expectEnd waits for the check, and looks for each pattern in its output.
func (w *world) expectEnd(p *proc.Process, passes bool, patterns ...string) {
	w.t.Helper()
	if err := p.Wait(); (err == nil) != passes {
		w.t.Errorf("it ended with %v:\n%s", err, p.Log())
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(p.Log()) {
			w.t.Errorf("the output lacks %q:\n%s", pattern, p.Log())
		}
	}
}

// await waits until the check has got somewhere.
func (w *world) await(p *proc.Process, reached func() bool) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), 10*time.Minute)
	defer cancel()
	must(w.t, p.Await(ctx, func(context.Context) error {
		if !reached() {
			return errors.New("it has not got that far")
		}
		return nil
	}))
}

func (w *world) awaitCall(p *proc.Process, action elbsim.Action) {
	w.t.Helper()
	w.await(p, func() bool { return len(w.sim.Calls().Of(action)) > 0 })
}

// inventory lists the account's target groups and security groups.
func (w *world) inventory() (all []string) {
	w.t.Helper()
	for pages := elb.NewDescribeTargetGroupsPaginator(elb.NewFromConfig(w.aws), nil); pages.HasMorePages(); {
		page, err := pages.NextPage(w.t.Context())
		must(w.t, err)
		for _, group := range page.TargetGroups {
			all = append(all, *group.TargetGroupArn)
		}
	}
	for pages := ec2.NewDescribeSecurityGroupsPaginator(ec2.NewFromConfig(w.aws), nil); pages.HasMorePages(); {
		page, err := pages.NextPage(w.t.Context())
		must(w.t, err)
		for _, group := range page.SecurityGroups {
			all = append(all, *group.GroupId)
		}
	}
	return slices.Sorted(slices.Values(all))
}

func (w *world) expectNothingLeft() {
	w.t.Helper()
	if after := w.inventory(); !slices.Equal(after, w.before) {
		w.t.Errorf("the account holds\n%s\nand held\n%s", strings.Join(after, "\n"), strings.Join(w.before, "\n"))
	}
}
