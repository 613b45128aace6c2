package lookup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// MaxSecrets bounds the TLS Secrets of one load balancer, each of which is read and watched.
const MaxSecrets = 200

// Certificates reads the Secrets that a listener names, and says of each that cannot be used why not. served are the
// listener's certificates now, as far as it may still use them. A Secret that has gone bad, or a new one that is not
// issued yet, ends no HTTPS.
func (f Finder) Certificates(
	named []types.NamespacedName, served []model.Certificate,
) (found []model.Certificate, faults map[types.NamespacedName]error) {
	faults = map[types.NamespacedName]error{}
	awaited := false
	for _, key := range named {
		name := model.Certificate{Namespace: f.OtherNamespace(key.Namespace), Secret: key.Name}.Name()
		if indexOf(found, name) >= 0 {
			continue
		}
		fresh, err := model.ReadCertificate(f.Objects, f.Refused, key.Namespace, key.Name)
		fresh.Namespace = f.OtherNamespace(key.Namespace)
		switch last := indexOf(served, name); {
		case err == nil:
			found = append(found, fresh)
		case last >= 0:
			found = append(found, served[last])
			faults[key] = fmt.Errorf("Secret %s: %w; its last good certificate keeps serving", name, err)
		case len(served) > 0:
			awaited = true
			faults[key] = fmt.Errorf(
				"Secret %s: %w; it is not served, and what the listener has keeps serving",
				name,
				err,
			)
		default:
			faults[key] = fmt.Errorf("Secret %s: %w; it is not served", name, err)
		}
	}
	if !awaited {
		return found, faults
	}
	// The old ones stay, and stay first, since the first is the one for clients that send no name.
	kept := model.Renew(&model.LoadBalancer{Certificates: served}, f.Objects, f.Refused, f.Namespace).Certificates
	added := slices.DeleteFunc(found, func(c model.Certificate) bool { return indexOf(kept, c.Name()) >= 0 })
	return append(kept, added...), faults
}

func indexOf(certificates []model.Certificate, name string) int {
	return slices.IndexFunc(certificates, func(c model.Certificate) bool { return c.Name() == name })
}

// SecretOf returns the Secret of a certificate that serves.
func (f Finder) SecretOf(c model.Certificate) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(c.Namespace, f.Namespace), Name: c.Secret}
}

// StoredCertificate finds a host's certificate in the cloud's store, among those that the tenant may use. The one that
// serves stays while there is no other, and is then returned with the error.
func (f Finder) StoredCertificate(tenant guard.Tenant, host string) (arn string, _ error) {
	found, err := f.Objects.StoredCertificates(tenant.Class.Credentials, host)
	if errors.Is(err, model.ErrOffline) {
		return "acm:" + host, nil
	}
	check := func(arn string) *problem.Error {
		return tenant.CheckNames(model.Settings{CertificateARNs: []string{arn}})
	}
	for _, arn := range found {
		refused := check(arn)
		if refused == nil {
			return arn, nil
		}
		err = cmp.Or(err, errors.New(refused.Message))
	}
	err = fmt.Errorf("host %s: %w", host, cmp.Or(err, errors.New("ACM has no issued certificate for it")))
	if last := f.Serving.Found[host]; last != "" && check(last) == nil {
		return last, fmt.Errorf("%w; its last certificate keeps serving", err)
	}
	return "", err
}
