package openstack

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/keymanager/v1/secrets"

	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/provision/model"
)

// uploadAll returns the way to a certificate's reference. Keys go to Barbican from here, so that they are never in a
// plan or the state.
func (c *cloud) uploadAll(ctx context.Context) (func(model.Certificate) string, error) {
	refs := map[string]string{}
	for _, certificate := range c.LoadBalancer.Certificates {
		ref, err := c.upload(ctx, certificate)
		if err == nil && certificate.Bundle != nil && !certificate.Bundle.HasCommonName() {
			err = c.tryCertificate(ctx, certificate, ref)
		}
		if err != nil {
			return nil, err
		}
		refs[certificate.Fingerprint] = ref
	}
	return func(certificate model.Certificate) string { return refs[certificate.Fingerprint] }, nil
}

// renew gives the listeners that exist their certificates.
func (c *cloud) renew(ctx context.Context) error {
	listeners, err := c.builtListeners(ctx)
	if err != nil {
		return err
	}
	for _, listener := range listeners {
		if listener.Status == octavia.Failed && listener.Certificate != "" {
			if err := c.revertCertificate(ctx, c.built.LoadBalancer, listener); err != nil {
				return err
			}
		}
	}
	ref, err := c.uploadAll(ctx)
	if err != nil {
		return err
	}
	for key, wanted := range c.LoadBalancer.TLSListeners() {
		// A port that has only just asked for TLS still has its former listener.
		listener, exists := listeners[key]
		if !exists || listener.Protocol != "TERMINATED_HTTPS" {
			continue
		}
		refs, byName := refsOf(c.LoadBalancer, wanted, ref), []string{}
		if len(refs) > 1 {
			byName = slices.Sorted(slices.Values(refs))
		}
		if listener.Certificate == refs[0] && slices.Equal(slices.Sorted(slices.Values(listener.SNI)), byName) {
			continue
		}
		fields := map[string]any{"default_tls_container_ref": refs[0], "sni_container_refs": byName}
		if err := c.update(ctx, c.built.LoadBalancer, "listener", listener.ID, fields); err != nil {
			return err
		}
	}
	return nil
}

// findUploads returns the references of the secrets with this name, oldest first.
func findUploads(ctx context.Context, barbican *gophercloud.ServiceClient, name string) ([]string, error) {
	filter := url.Values{"name": {name}, "sort": {"created:asc"}, "limit": {"100"}}
	all, err := octavia.List[secrets.Secret](ctx, barbican, "secrets", filter, "secrets")
	if err != nil {
		return nil, err
	}
	var refs []string
	for _, secret := range all {
		if secret.Name == name {
			refs = append(refs, secret.SecretRef)
		}
	}
	return refs, nil
}

func (c *cloud) upload(ctx context.Context, certificate model.Certificate) (string, error) {
	name, what := uploadName(c.Record.Identity, certificate), "the certificate of Secret "+certificate.Secret
	return c.store(ctx, name, what, func() ([]byte, error) {
		if certificate.Bundle == nil {
			return nil, fmt.Errorf("%s is neither there nor in Barbican; restore the Secret", what)
		}
		return certificate.Bundle.PKCS12()
	})
}

// store returns the reference of the secret with this name in Barbican, and makes that if it is missing.
func (c *cloud) store(ctx context.Context, name, what string, content func() ([]byte, error)) (string, error) {
	barbican, err := c.Barbican()
	if err != nil {
		return "", err
	}
	if !slices.Contains(c.Record.Uploads, name) {
		c.Record.Uploads = append(c.Record.Uploads, name)
		if err := c.Save(ctx); err != nil {
			return "", err
		}
	}
	refs, err := findUploads(ctx, barbican, name)
	switch {
	case err != nil:
		return "", err
	case len(refs) > 0:
		return refs[0], nil
	}
	payload, err := content()
	if err != nil {
		return "", err
	}
	secret, err := secrets.Create(ctx, barbican, secrets.CreateOpts{
		Name: name, SecretType: secrets.OpaqueSecret, Payload: base64.StdEncoding.EncodeToString(payload),
		PayloadContentType: "application/octet-stream", PayloadContentEncoding: "base64",
	}).Extract()
	if err == nil && (secret == nil || secret.SecretRef == "") {
		err = errors.New("the reply is empty")
	}
	if err != nil {
		return "", octavia.Explain(err, "upload "+what)
	}
	return secret.SecretRef, nil
}

// certificatesInUse returns the IDs that any listener or pool refers to. A listener whose certificate is deleted
// locks its load balancer for good.
func (c *cloud) certificatesInUse(ctx context.Context) (map[string]bool, error) {
	used := map[string]bool{}
	for _, lb := range c.state.Instances(TypeLoadBalancer) {
		if _, err := c.Settle(ctx, lb.Text("id")); err != nil {
			return nil, err
		}
		listeners, err := c.parts(ctx, "listeners", lb.Text("id"))
		if err != nil {
			return nil, err
		}
		for _, l := range listeners {
			if l.Status != octavia.Active {
				return nil, fmt.Errorf("listener %s is %s, so old certificates are kept for now", l.Name, l.Status)
			}
			for _, ref := range append(l.SNI, l.Certificate, l.ClientCA) {
				used[path.Base(ref)] = true
			}
		}
		pools, err := c.parts(ctx, "pools", lb.Text("id"))
		if err != nil {
			return nil, err
		}
		for _, pool := range pools {
			used[path.Base(pool.PoolCA)] = true
		}
	}
	return used, nil
}

// removeUploads deletes the certificates that are neither in use nor wanted.
func (c *cloud) removeUploads(ctx context.Context, used map[string]bool) error {
	if len(c.Record.Uploads) == 0 {
		return nil
	}
	barbican, err := c.Barbican()
	if err != nil {
		return err
	}
	var kept []string
	for _, upload := range c.Record.Uploads {
		isUpload := func(wanted model.Certificate) bool { return uploadName(c.Record.Identity, wanted) == upload }
		if c.Active == Name && slices.ContainsFunc(c.LoadBalancer.Certificates, isUpload) {
			kept = append(kept, upload)
			continue
		}
		refs, err := findUploads(ctx, barbican, upload)
		if err != nil {
			return err
		}
		for _, ref := range refs {
			if used[path.Base(ref)] {
				kept = append(kept, upload)
				continue
			}
			if err := deleteAt(ctx, barbican, barbican.ServiceURL("secrets", path.Base(ref))); err != nil {
				return err
			}
		}
	}
	c.Record.Uploads = slices.Compact(kept)
	return nil
}
