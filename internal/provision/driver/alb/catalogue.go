package alb

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/acm"
	acmtypes "github.com/aws/aws-sdk-go-v2/service/acm/types"

	"hawser.dev/hawser/internal/provision/model"
)

// This file finds a host's certificate in ACM.

// keepCatalogueFor spaces out the reads of an account's certificates, and catalogueTimeout bounds one.
const keepCatalogueFor, catalogueTimeout = 45 * time.Second, time.Minute

// catalogue is the last read of one account's certificates. All load balancers there share it.
type catalogue struct {
	mu      sync.Mutex
	readAt  time.Time
	entries []catalogueEntry
	err     error
}

type catalogueEntry struct {
	arn     string
	names   []string
	expires time.Time
}

// StoredCertificates implements driver.CertificateStore. One that names the host comes before a wildcard, and then the
// one that expires last.
func (d *Driver) StoredCertificates(ctx context.Context, credentials, host string) (arns []string, _ error) {
	stored, _ := d.catalogues.LoadOrStore(credentials, &catalogue{})
	c := stored.(*catalogue)
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) > keepCatalogueFor {
		c.entries, c.err = d.readCatalogue(ctx, credentials)
		c.readAt = time.Now()
	}
	if c.err != nil {
		return nil, fmt.Errorf("list the certificates in ACM: %w", c.err)
	}
	var byWildcard []string
	for _, entry := range c.entries {
		if slices.Contains(entry.names, host) {
			arns = append(arns, entry.arn)
		} else if model.NamesCover(entry.names, host) {
			byWildcard = append(byWildcard, entry.arn)
		}
	}
	return append(arns, byWildcard...), nil
}

// readCatalogue leaves out what any Hawser has imported. That is one tenant's key, and goes with its load balancer.
func (d *Driver) readCatalogue(ctx context.Context, credentials string) (entries []catalogueEntry, _ error) {
	ctx, cancel := context.WithTimeout(ctx, catalogueTimeout)
	defer cancel()
	cfg, err := d.load(ctx, credentials)
	if err != nil {
		return nil, err
	}
	client := acm.NewFromConfig(cfg)
	issued, err := listCertificates(ctx, client, acmtypes.CertificateStatusIssued)
	if err != nil {
		return nil, err
	}
	for _, summary := range issued {
		tags, err := tagsOfImport(ctx, client, summary)
		if err != nil {
			return nil, err
		}
		if tags[ownerTag] != "" {
			continue
		}
		names, err := namesOf(ctx, client, summary)
		if err != nil {
			return nil, err
		}
		entries = append(
			entries,
			catalogueEntry{aws.ToString(summary.CertificateArn), names, aws.ToTime(summary.NotAfter)},
		)
	}
	slices.SortFunc(entries, func(a, b catalogueEntry) int {
		return cmp.Or(b.expires.Compare(a.expires), cmp.Compare(a.arn, b.arn))
	})
	return entries, nil
}

// listCertificates lists those with one of the statuses, or all.
func listCertificates(
	ctx context.Context, client *acm.Client, statuses ...acmtypes.CertificateStatus,
) (all []acmtypes.CertificateSummary, _ error) {
	// Unless it is told otherwise, ACM lists only some RSA keys.
	everyKey := &acmtypes.Filters{KeyTypes: acmtypes.KeyAlgorithm("").Values()}
	pages := acm.NewListCertificatesPaginator(client,
		&acm.ListCertificatesInput{CertificateStatuses: statuses, Includes: everyKey})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, page.CertificateSummaryList...)
	}
	return all, nil
}

// tagsOfImport has none for a certificate that was not imported. One that has just been deleted counts as a
// stranger's import, so that nothing picks it.
func tagsOfImport(ctx context.Context, client *acm.Client, c acmtypes.CertificateSummary) (map[string]string, error) {
	tags := map[string]string{}
	if c.Type != acmtypes.CertificateTypeImported {
		return tags, nil
	}
	reply, err := client.ListTagsForCertificate(ctx, &acm.ListTagsForCertificateInput{CertificateArn: c.CertificateArn})
	if hasCode(err, notFound) {
		return map[string]string{ownerTag: "deleted"}, nil
	} else if err != nil {
		return nil, err
	}
	for _, tag := range reply.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags, nil
}

// namesOf returns a certificate's names in lower case. A summary has only the first hundred.
func namesOf(ctx context.Context, client *acm.Client, c acmtypes.CertificateSummary) ([]string, error) {
	names := c.SubjectAlternativeNameSummaries
	if aws.ToBool(c.HasAdditionalSubjectAlternativeNames) {
		reply, err := client.DescribeCertificate(ctx, &acm.DescribeCertificateInput{CertificateArn: c.CertificateArn})
		if err != nil {
			return nil, err
		}
		names = reply.Certificate.SubjectAlternativeNames
	}
	if len(names) == 0 {
		names = []string{aws.ToString(c.DomainName)}
	}
	for i := range names {
		names[i] = strings.ToLower(names[i])
	}
	return names, nil
}
