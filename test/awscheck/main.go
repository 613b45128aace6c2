// Command awscheck is `make test-aws`: it tries Hawser's AWS backend, and what we assume of AWS, in the account that
// the environment's credentials lead to.
//
// This process makes every resource and deletes it again. The suite runs in a child, since a test that panics or
// times out ends its process at once, and would skip the clean-up.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// consent is a phrase and not "yes", so that no variable that was set for another tool can give it.
const consent = "use-my-aws-account"

type options struct {
	vpc, confirm, clean string
	lag, timeout        time.Duration
}

var (
	vpcID = regexp.MustCompile(`^vpc-[0-9a-f]+$`)
	runID = regexp.MustCompile(`^[a-z2-7]{12}$`)
)

func main() {
	// Credentials must be given on purpose, and never be those of the machine that this happens to run on.
	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	if len(os.Args) > 1 && os.Args[1] == suiteCommand {
		suiteMain()
		return
	}
	var o options
	flag.StringVar(&o.vpc, "vpc", "", "The ID of the VPC to make the groups in")
	flag.StringVar(&o.confirm, "confirm", "", "Must be "+consent)
	flag.StringVar(&o.clean, "clean", "", "Only delete what the run with this ID left behind")
	flag.DurationVar(&o.lag, "lag", 10*time.Second, "How long a write may take to show in reads")
	flag.DurationVar(&o.timeout, "timeout", 20*time.Minute, "When to stop and clean up")
	flag.Parse()
	if err := o.validate(); err != nil {
		fmt.Fprintln(os.Stderr, "test-aws:", err)
		os.Exit(2)
	}

	// The signals stay caught to the end, so that a second Ctrl-C does not stop the clean-up. SIGPIPE comes when
	// Ctrl-C has ended the reader of a pipe, such as tee.
	ctx, _ := signal.NotifyContext(context.Background(),
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	if err := run(ctx, o); err != nil {
		fmt.Fprintln(os.Stderr, "test-aws:", err)
		os.Exit(1)
	}
}

func (o options) validate() error {
	switch {
	case o.confirm != consent:
		return errors.New("this makes and deletes target groups and a security group in the AWS account that your " +
			"credentials lead to; to allow that, add CONFIRM=" + consent)
	case o.clean != "" && !runID.MatchString(o.clean):
		return fmt.Errorf("CLEAN is %q; give the ID of a run, which is the value of the tag %s", o.clean, runTag)
	case o.clean == "" && !vpcID.MatchString(o.vpc):
		return fmt.Errorf("VPC is %q; give a VPC's ID, such as VPC=vpc-0123456789abcdef0", o.vpc)
	}
	return nil
}

func run(ctx context.Context, o options) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("it took longer than %s", o.timeout))
	defer cancel()
	a, err := connect(ctx, o.lag)
	if err != nil {
		return err
	}
	if o.clean != "" {
		a.run = o.clean
		return a.cleanUp()
	}
	if a.network, err = a.readNetwork(ctx, o.vpc); err != nil {
		return err
	}

	a.run = strings.ToLower(rand.Text()[:12])
	fmt.Printf("Run %s in %s. All that it makes is tagged %s=%[1]s. If it is killed, clean up with\n  %[4]s\n",
		a.run, o.vpc, runTag, a.cleanCommand())
	defer func() { err = errors.Join(err, a.cleanUp()) }()

	// A failed suite is when the assumptions are of most interest, so they are tried all the same.
	err = errors.Join(a.runSuite(ctx), a.tryAssumptions(ctx))
	if ctx.Err() != nil {
		return fmt.Errorf("stopped early: %w", context.Cause(ctx))
	}
	return err
}
