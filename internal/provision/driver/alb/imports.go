package alb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/acm"
	acmtypes "github.com/aws/aws-sdk-go-v2/service/acm/types"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// This file imports Secrets into ACM. Keys go there from here, so that they are never in a plan or the state.

const notFound = "ResourceNotFoundException"

// slotOf names the place in ACM that a Secret keeps through its renewals. ACM takes no other type of key there, and
// none with fewer uses, so a renewal of another kind is a new certificate, which a run attaches.
func slotOf(c model.Certificate) string { return "acm:" + model.Hash(c.Name(), c.Kind) }

// importer is one step's view of a load balancer's certificates.
type importer struct {
	*driver.Job
	client *acm.Client
}

func (d *Driver) importer(ctx context.Context, job *driver.Job) (importer, error) {
	cfg, err := d.load(ctx, job.Class.Credentials)
	return importer{Job: job, client: acm.NewFromConfig(cfg)}, err
}

// importAll gives each certificate its slot.
func (d *Driver) importAll(ctx context.Context, job *driver.Job) error {
	if len(job.LoadBalancer.Certificates) == 0 {
		return nil
	}
	if job.OwnProvider["aws"] {
		return errors.New("the module configures its own provider, so Hawser cannot tell which account a Secret " +
			"should be imported into; name the certificate by its ARN")
	}
	i, err := d.importer(ctx, job)
	if err != nil {
		return err
	}
	for _, c := range job.LoadBalancer.Certificates {
		if err := i.locate(ctx, slotOf(c)); err != nil {
			return fmt.Errorf("look for Secret %s in ACM: %w", c.Name(), err)
		}
		if err := i.send(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// fillSlots puts an ARN in the place of each slot in a listener's list.
func fillSlots(arns []string, record *state.Record) {
	for at, named := range arns {
		arns[at] = cmp.Or(record.ACM[named].ARN, named)
	}
}

// renew gives the certificates that ACM has their Secrets' present contents. The listeners follow by themselves.
func (d *Driver) renew(ctx context.Context, job *driver.Job) error {
	i, err := d.importer(ctx, job)
	if err != nil {
		return err
	}
	var errs []error
	for _, c := range job.LoadBalancer.Certificates {
		if job.Record.ACM[slotOf(c)].ARN != "" {
			errs = append(errs, i.send(ctx, c))
		}
	}
	return errors.Join(errs...)
}

// locate makes the record true for a slot: its certificate may have been deleted, or imported just before a kill.
func (i importer) locate(ctx context.Context, slot string) error {
	if arn := i.Record.ACM[slot].ARN; arn != "" {
		_, err := i.client.DescribeCertificate(ctx, &acm.DescribeCertificateInput{CertificateArn: &arn})
		if !hasCode(err, notFound) {
			return err
		}
	}
	slots, err := i.tagged(ctx)
	if err != nil {
		return err
	}
	var found state.ImportedCertificate
	for arn, its := range slots {
		if its == slot {
			found.ARN = arn
		}
	}
	if i.Record.ACM == nil {
		i.Record.ACM = map[string]state.ImportedCertificate{}
	}
	i.Record.ACM[slot] = found
	return i.Save(ctx)
}

// send imports a certificate into its slot, unless that has it.
func (i importer) send(ctx context.Context, c model.Certificate) error {
	slot := slotOf(c)
	last := i.Record.ACM[slot]
	_, refused := i.Record.Refused[c.Fingerprint]
	switch {
	case last.ARN != "" && (last.Fingerprint == c.Fingerprint || c.Bundle == nil || refused):
		return nil
	case c.Bundle == nil:
		return fmt.Errorf("the certificate of Secret %s is neither there nor in ACM; restore the Secret", c.Name())
	}
	input := &acm.ImportCertificateInput{Certificate: []byte(c.Bundle.LeafPEM()), PrivateKey: []byte(c.Bundle.KeyPEM)}
	if chain := c.Bundle.ChainPEM(); chain != "" {
		input.CertificateChain = []byte(chain)
	}
	// ACM takes tags only with the first import.
	if last.ARN != "" {
		input.CertificateArn = &last.ARN
	} else {
		input.Tags = []acmtypes.Tag{
			{Key: new(ownerTag), Value: new(i.Record.OwnerTag())}, {Key: new(resourceTag), Value: &slot},
		}
	}
	if err := cloud.Fenced(ctx); err != nil {
		return err
	}
	reply, err := i.client.ImportCertificate(ctx, input)
	if hasCode(err, "ValidationException") {
		return &driver.RefusedError{
			Fingerprint: c.Fingerprint,
			Why:         "ACM does not take the certificate: " + err.Error(),
		}
	} else if err != nil {
		return fmt.Errorf("import Secret %s into ACM: %w", c.Name(), err)
	}
	i.Record.ACM[slot] = state.ImportedCertificate{ARN: aws.ToString(reply.CertificateArn), Fingerprint: c.Fingerprint}
	return i.Save(ctx)
}

// tagged returns the slot of each certificate that has this load balancer's tag, by its ARN.
func (i importer) tagged(ctx context.Context) (map[string]string, error) {
	all, err := listCertificates(ctx, i.client)
	if err != nil {
		return nil, err
	}
	slots := map[string]string{}
	for _, summary := range all {
		tags, err := tagsOfImport(ctx, i.client, summary)
		if err != nil {
			return nil, err
		}
		if tags[ownerTag] == i.Record.OwnerTag() {
			slots[aws.ToString(summary.CertificateArn)] = tags[resourceTag]
		}
	}
	return slots, nil
}

// removeImports deletes the certificates that needed does not have. ACM refuses for a while after a listener has let
// go of one, and the step is then repeated.
func (d *Driver) removeImports(ctx context.Context, job *driver.Job, needed *model.LoadBalancer) error {
	isSpare := func(slot string) bool {
		return !slices.ContainsFunc(needed.Certificates, func(c model.Certificate) bool { return slotOf(c) == slot })
	}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(job.Record.ACM)), isSpare) {
		return nil
	}
	i, err := d.importer(ctx, job)
	if err != nil {
		return err
	}
	slots, err := i.tagged(ctx)
	if err != nil {
		return fmt.Errorf("look for old certificates in ACM: %w", err)
	}
	// ACM's list can lag.
	for slot, imported := range job.Record.ACM {
		slots[imported.ARN] = slot
	}
	for arn, slot := range slots {
		if arn == "" || !isSpare(slot) {
			continue
		}
		if err := cloud.Fenced(ctx); err != nil {
			return err
		}
		_, err := i.client.DeleteCertificate(ctx, &acm.DeleteCertificateInput{CertificateArn: &arn})
		if err != nil && !hasCode(err, notFound) {
			return fmt.Errorf("delete the old certificate %s: %w", arn, err)
		}
	}
	maps.DeleteFunc(job.Record.ACM, func(slot string, _ state.ImportedCertificate) bool { return isSpare(slot) })
	return nil
}
