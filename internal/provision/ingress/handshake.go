package ingress

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

// settleHandshake works out what port 443 demands of clients, and refuses the Ingresses that ask for more.
func (in *Input) settleHandshake() {
	asked := in.Settings
	versionErr := in.Limits.CheckMinVersion(asked.MinTLSVersion, asked)
	clients, clientsErr := in.clientCheck()
	refuse := func(ingress, key string, err error) {
		in.Refused[ingress] = cmp.Or(in.Refused[ingress], fmt.Sprintf("annotation %s: %v", key, err))
	}
	askers, servedAskers := 0, 0
	for _, ingress := range in.Ingresses {
		own, _ := guard.Settings([]guard.Subject{subjectOn(in.Limits.Features, ingress)}, nil, false)
		if own.MinTLSVersion != "" && versionErr != nil {
			refuse(ingress.Name, annotation.IngressMinTLSVersion, versionErr)
		}
		if !own.AsksForClientCertificates() {
			continue
		}
		if clientsErr != nil {
			refuse(ingress.Name, settings.ClientCASecret, clientsErr)
		}
		if askers++; in.Refused[ingress.Name] == "" {
			servedAskers++
		}
	}

	// What cannot be had stays as it is: the rest of a group neither loses a check, nor gets one for a refused Ingress.
	h := cmp.Or(in.Serving, &model.LoadBalancer{}).Settings.Handshakes[model.HTTPSKey]
	if versionErr == nil {
		h.MinVersion = asked.MinTLSVersion
	}
	if clientsErr == nil && (askers == 0 || servedAskers > 0) {
		h.Clients = clients
	}
	in.Settings.SetHandshake(model.HTTPSKey, h)
}

// clientCheck reads the CA that the settings name, if they do.
func (in *Input) clientCheck() (model.ClientCheck, error) {
	asked := in.Settings
	if asked.ClientCASecret == "" {
		return asked.Clients, nil
	}
	secret := types.NamespacedName{Namespace: in.Ingresses[0].Namespace}
	secret.Name = strings.TrimPrefix(asked.ClientCASecret, secret.Namespace+"/")
	var none model.ClientCheck
	switch err := in.Limits.Features.Require(model.ClientCAs); {
	case err != nil:
		return none, err
	case asked.Clients != none:
		return none, fmt.Errorf("%s is set too; keep one", settings.MutualAuthentication)
	case strings.Contains(secret.Name, "/"):
		return none, fmt.Errorf("Secret %s is in another namespace; copy it into %s", secret.Name, secret.Namespace)
	}
	// To ingress-nginx that entry is a list of certificates that must not be let in.
	if found := in.Objects.Secret(secret.Namespace, secret.Name); found != nil && len(found.Data["ca.crl"]) > 0 {
		return none, fmt.Errorf("Secret %s has a ca.crl, and Hawser sets no list of revoked certificates", secret)
	}
	ca, err := lookup.Finder{Objects: in.Objects}.CA("", "Secret", secret)
	return model.ClientCheck{CA: ca}, err
}
