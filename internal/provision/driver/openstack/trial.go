package openstack

import (
	"context"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
)

const noCommonName = "Octavia cannot read the certificate. Versions before 11.0.2, 12.0.1 and 13.0.1 need a common " +
	"name: issue it with one (for cert-manager, set the annotation cert-manager.io/common-name; " +
	"at Let's Encrypt, only the profile classic has one), " +
	"or have the cloud upgraded"

func (o object) presents(ref string) bool { return o.Certificate == ref || slices.Contains(o.SNI, ref) }

// tryCertificate refuses a certificate that Octavia cannot use, before a listener that serves gets it.
func (c *cloud) tryCertificate(ctx context.Context, certificate model.Certificate, ref string) error {
	balancers := c.state.Instances(TypeLoadBalancer)
	if len(balancers) == 0 {
		return nil // The apply finds out, and the next attempt comes here.
	}
	usable, err := c.usable(ctx, balancers[0].Text("id"), ref)
	if err != nil || usable {
		return err
	}
	return &driver.RefusedError{Fingerprint: certificate.Fingerprint, Why: noCommonName}
}

// usable finds out by a spare listener, which is refused harmlessly. Octavia's API does not tell its exact version,
// and a listener that exists can take a certificate and then fail every later reload.
func (c *cloud) usable(ctx context.Context, lb, ref string) (bool, error) {
	listeners, err := c.parts(ctx, "listeners", lb)
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(listeners, func(l object) bool { return l.Status == octavia.Active && l.presents(ref) }) {
		return true, nil
	}
	port := 65535
	for slices.ContainsFunc(listeners, func(l object) bool { return l.Number == port }) {
		port--
	}
	id, err := c.create(ctx, lb, "listener", map[string]any{
		"loadbalancer_id": lb, "name": "certificate-trial", "description": c.Record.OwnerTag(), "admin_state_up": false,
		"protocol": "TERMINATED_HTTPS", "protocol_port": port, "default_tls_container_ref": ref,
	}, "listeners")
	switch {
	case err == nil:
		return true, c.remove(ctx, lb, "listeners", id)
	case octavia.Explain(err, "").Kind == problem.Refused:
		return false, nil
	}
	return false, err
}

// upload is a certificate of Hawser's in Barbican.
type upload struct{ fingerprint, ref string }

// uploads are sorted oldest first.
func (c *cloud) uploads(ctx context.Context) ([]upload, error) {
	barbican, err := c.Barbican()
	if err != nil {
		return nil, err
	}
	var found []upload
	for _, name := range slices.DeleteFunc(slices.Clone(c.Record.Uploads), isCAName) {
		refs, err := findUploads(ctx, barbican, name)
		if err != nil {
			return nil, err
		}
		for _, ref := range refs {
			found = append(found, upload{fingerprint: name[strings.LastIndex(name, ":")+1:], ref: ref})
		}
	}
	return found, nil
}

// revertCertificate frees a listener in ERROR of one certificate that Octavia cannot read, if it has one. The upload
// before it takes its place: tidy deletes none while a listener is in ERROR.
func (c *cloud) revertCertificate(ctx context.Context, lb string, listener object) error {
	uploads, err := c.uploads(ctx)
	if err != nil {
		return err
	}
	for _, bad := range uploads {
		if !listener.presents(bad.ref) {
			continue
		}
		usable, err := c.usable(ctx, lb, bad.ref)
		if err != nil {
			return err
		}
		if usable {
			continue
		}
		spare := slices.DeleteFunc(slices.Clone(uploads), func(u upload) bool {
			_, refused := c.Record.Refused[u.fingerprint]
			return refused || listener.presents(u.ref)
		})
		if err := c.replaceCertificate(ctx, lb, listener, bad, spare); err != nil {
			return err
		}
		return &driver.RefusedError{Fingerprint: bad.fingerprint, Why: noCommonName}
	}
	return nil
}

// replaceCertificate gives a listener the oldest of the spare uploads in place of bad, and has the record say so.
// Without a spare one, the listener goes on with its other certificates, or is deleted.
func (c *cloud) replaceCertificate(ctx context.Context, lb string, listener object, bad upload, spare []upload) error {
	var substitute upload
	if len(spare) > 0 {
		substitute = spare[0]
	}
	var refs []string
	for _, ref := range append([]string{listener.Certificate}, listener.SNI...) {
		if ref == bad.ref {
			ref = substitute.ref
		}
		if ref != "" && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	var err error
	if len(refs) == 0 {
		err = c.remove(ctx, lb, "listeners", listener.ID)
	} else {
		fields := map[string]any{"default_tls_container_ref": refs[0], "sni_container_refs": refs}
		err = c.update(ctx, lb, "listener", listener.ID, fields)
	}
	if err != nil || c.Record.Serving == nil {
		return err
	}
	for _, described := range []*model.LoadBalancer{c.Record.Serving, c.Record.Blueprint.LoadBalancer} {
		var kept []model.Certificate
		for _, certificate := range described.Certificates {
			if certificate.Fingerprint == bad.fingerprint {
				certificate.Fingerprint, certificate.Bundle = substitute.fingerprint, nil
			}
			if certificate.Fingerprint != "" {
				kept = append(kept, certificate)
			}
		}
		described.Certificates = kept
	}
	return nil
}
