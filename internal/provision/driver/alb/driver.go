package alb

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/tofu"
)

// Driver implements driver.Driver. The module does nearly everything itself.
type Driver struct {
	Config *config.Config
	// Network makes it the driver of Network Load Balancers.
	Network bool
	// SecurityGroups says that the engine keeps the rules that bindings ask for.
	SecurityGroups bool

	// catalogues has a *catalogue for each name of credentials.
	catalogues sync.Map
}

var (
	_ driver.Driver           = (*Driver)(nil)
	_ driver.CertificateStore = (*Driver)(nil)
)

// Traits implements driver.Describer.
func (d *Driver) Traits() driver.Traits {
	return driver.Traits{
		Name: d.name(), Provider: "aws", PoolID: "a target group's ARN",
		AddressTypes: []string{"aws_lb", "aws_alb", "aws_elb", "aws_eip"},
	}
}

func (d *Driver) name() string {
	if d.Network {
		return networkName
	}
	return name
}

func (d *Driver) load(ctx context.Context, credentials string) (aws.Config, error) {
	named := d.Config.Credentials[credentials].AWS
	if credentials == "" {
		named = &config.AWSCredentials{}
	} else if named == nil {
		return aws.Config{}, fmt.Errorf("the configuration has no credentials.%s.aws", credentials)
	}
	var options []func(*awsconfig.LoadOptions) error
	if named.CredentialsFile != "" {
		// Naming a profile is what makes the SDK prefer the file to keys in the environment.
		options = append(options, awsconfig.WithSharedCredentialsFiles([]string{named.CredentialsFile}),
			awsconfig.WithSharedConfigProfile("default"))
	}
	if named.Profile != "" {
		options = append(options, awsconfig.WithSharedConfigProfile(named.Profile))
	}
	cfg, err := awsconfig.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return cfg, fmt.Errorf("load the AWS settings: %w", err)
	}
	if named.RoleARN != "" {
		session := func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName, o.Duration = "hawser", time.Hour
			if named.ExternalID != "" {
				o.ExternalID = &named.ExternalID
			}
		}
		role := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), named.RoleARN, session)
		cfg.Credentials = aws.NewCredentialsCache(role)
	}
	return cfg, nil
}

// Environment implements driver.Driver. Named credentials are resolved here, so that the run cannot fall back
// to Hawser's own.
func (d *Driver) Environment(ctx context.Context, credentials string, base []string) ([]string, string, error) {
	if credentials == "" {
		return base, "", nil
	}
	base = tofu.Without(base, "AWS_ACCESS_KEY", "AWS_SECRET_", "AWS_SESSION_TOKEN", "AWS_PROFILE",
		"AWS_DEFAULT_PROFILE", "AWS_ROLE_", "AWS_WEB_IDENTITY_", "AWS_CONTAINER_")
	cfg, err := d.load(ctx, credentials)
	if err != nil {
		return base, "", err
	}
	keys, err := cfg.Credentials.Retrieve(ctx)
	if err != nil {
		return base, "", fmt.Errorf("get the AWS credentials %s: %w", credentials, err)
	}
	return append(base, "AWS_ACCESS_KEY_ID="+keys.AccessKeyID, "AWS_SECRET_ACCESS_KEY="+keys.SecretAccessKey,
		"AWS_SESSION_TOKEN="+keys.SessionToken, "AWS_REGION="+cfg.Region), "", nil
}

// Prepare implements driver.Builder. A rule is never half there, so nothing is retired.
func (d *Driver) Prepare(ctx context.Context, job *driver.Job) (prepared driver.Preparation, err error) {
	if err := d.recover(ctx, job); err != nil || job.Active != d.name() {
		return prepared, err
	}
	if d.Network {
		return d.prepareNetwork(ctx, job)
	}
	v, err := valueOf(job.Class, job.LoadBalancer)
	if err != nil {
		return prepared, err
	}
	v.TrustStores = trustStoresOf(job.Record.Identity, job.LoadBalancer)
	if err := d.importAll(ctx, job); err != nil {
		return prepared, err
	}
	for _, l := range v.Listeners {
		fillSlots(l.CertificateARNs, job.Record)
	}
	return driver.Preparation{Value: v}, d.uploadCAs(ctx, job)
}

func (d *Driver) prepareNetwork(ctx context.Context, job *driver.Job) (prepared driver.Preparation, _ error) {
	v, err := networkValueOf(job.Class, job.LoadBalancer)
	if err != nil {
		return prepared, err
	}
	if err := d.importAll(ctx, job); err != nil {
		return prepared, err
	}
	for _, l := range v.Listeners {
		fillSlots(l.CertificateARNs, job.Record)
	}
	return driver.Preparation{Value: v}, nil
}

// Check implements driver.Server.
func (*Driver) Check(
	_ context.Context, _ *driver.Job, _ model.Pool, counts v1beta1.TargetCounts,
) (driver.Health, error) {
	return driver.Health{Healthy: counts.Healthy+counts.Unchecked > 0}, nil
}

// Serve implements driver.Server. The module keeps the rules, and the pools' bindings the targets' security groups.
func (d *Driver) Serve(ctx context.Context, job *driver.Job, part driver.Part) error {
	switch {
	case part == driver.Weights && job.Active == name && !d.Network:
		return d.weigh(ctx, job)
	case part == driver.Certificates && job.Active == d.name() && len(job.Record.ACM) > 0:
		return d.renew(ctx, job)
	case part == driver.Leftovers:
		return d.tidy(ctx, job)
	}
	return nil
}

// tidy removes what was uploaded and is no longer needed. After a destroy, that is all of it.
func (d *Driver) tidy(ctx context.Context, job *driver.Job) error {
	needed := &model.LoadBalancer{}
	if job.Active == name || job.Active == networkName {
		needed = job.LoadBalancer
	}
	return errors.Join(d.removeImports(ctx, job, needed), d.removeCAs(ctx, job, needed))
}
