package alb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
)

// AWS makes a trust store only from a file in S3. The module cannot write that: a tenant may have a copy of it, and
// the resource for S3 objects reads any local file.

const bucketVariable = "trust_store_bucket"

func bucketOf(class config.Class) string {
	bucket, _ := class.Variables[bucketVariable].(string)
	return bucket
}

func objectKey(id model.Identity, ca model.CA) string {
	return "hawser/" + id.CloudID() + "/" + ca.Fingerprint() + ".pem"
}

func clientCAs(lb *model.LoadBalancer) (all []model.CA) {
	for _, l := range lb.HTTPListeners() {
		if ca := lb.Settings.Handshakes[l.Key()].Clients.CA; ca != "" && !slices.Contains(all, ca) {
			all = append(all, ca)
		}
	}
	return all
}

func trustStoresOf(id model.Identity, lb *model.LoadBalancer) map[string]string {
	stores := map[string]string{}
	for _, ca := range clientCAs(lb) {
		stores[ca.Fingerprint()] = objectKey(id, ca)
	}
	return stores
}

func (d *Driver) uploadCAs(ctx context.Context, job *driver.Job) error {
	for _, ca := range clientCAs(job.LoadBalancer) {
		cfg, err := d.load(ctx, job.Class.Credentials)
		if err != nil {
			return err
		}
		bucket, key := bucketOf(job.Class), objectKey(job.Record.Identity, ca)
		if bundle := bucket + "/" + key; !slices.Contains(job.Record.Bundles, bundle) {
			job.Record.Bundles = append(job.Record.Bundles, bundle)
		}
		if err := errors.Join(job.Save(ctx), cloud.Fenced(ctx)); err != nil {
			return err
		}
		input := &s3.PutObjectInput{Bucket: &bucket, Key: &key, Body: strings.NewReader(string(ca))}
		if _, err := s3.NewFromConfig(cfg).PutObject(ctx, input); err != nil {
			return fmt.Errorf("upload a CA to the bucket %s: %w", bucket, err)
		}
	}
	return nil
}

// removeCAs deletes the files that needed has no trust store for.
func (d *Driver) removeCAs(ctx context.Context, job *driver.Job, needed *model.LoadBalancer) error {
	for _, bundle := range slices.Clone(job.Record.Bundles) {
		bucket, key, _ := strings.Cut(bundle, "/")
		isIt := func(ca model.CA) bool { return objectKey(job.Record.Identity, ca) == key }
		if bucket == bucketOf(job.Class) && slices.ContainsFunc(clientCAs(needed), isIt) {
			continue
		}
		cfg, err := d.load(ctx, job.Class.Credentials)
		if err := errors.Join(err, cloud.Fenced(ctx)); err != nil {
			return err
		}
		_, err = s3.NewFromConfig(cfg).DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &bucket, Key: &key})
		if err != nil && !hasCode(err, "NoSuchBucket") {
			return fmt.Errorf("delete %s from S3: %w", bundle, err)
		}
		job.Record.Bundles = slices.DeleteFunc(job.Record.Bundles, func(other string) bool { return other == bundle })
	}
	return nil
}

// hasCode reports whether AWS has answered with one of these errors.
func hasCode(err error, codes ...string) bool {
	answer, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, answer.ErrorCode())
}

// trustStoreARNs lists those that are named after a load balancer.
func trustStoreARNs(ctx context.Context, client *elb.Client, id model.Identity) (arns []string, _ error) {
	pages := elb.NewDescribeTrustStoresPaginator(client, &elb.DescribeTrustStoresInput{})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, store := range page.TrustStores {
			if strings.HasPrefix(aws.ToString(store.Name), "hawser-"+id.CloudID()[:8]) {
				arns = append(arns, aws.ToString(store.TrustStoreArn))
			}
		}
	}
	return arns, nil
}
