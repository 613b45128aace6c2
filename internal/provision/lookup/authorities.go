package lookup

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/internal/provision/certificate"
	"hawser.dev/hawser/internal/provision/model"
)

// ErrCAKind is about a reference to a kind of object that holds no CA.
var ErrCAKind = errors.New("a CA has to be in a ConfigMap or a Secret")

// CA reads the ca.crt of a ConfigMap or a Secret. No earlier one stands in for it, since that may have been withdrawn.
func (f Finder) CA(group, kind string, key types.NamespacedName) (model.CA, error) {
	const entry = "ca.crt"
	var data []byte
	exists := false
	switch {
	case group == "" && kind == "ConfigMap":
		if configMap := f.Objects.ConfigMap(key.Namespace, key.Name); configMap != nil {
			data, exists = append([]byte(configMap.Data[entry]), configMap.BinaryData[entry]...), true
		}
	case group == "" && kind == "Secret":
		if secret := f.Objects.Secret(key.Namespace, key.Name); secret != nil {
			data, exists = secret.Data[entry], true
		}
	default:
		return "", fmt.Errorf("%s %s: %w", kind, key, ErrCAKind)
	}
	if !exists {
		return "", fmt.Errorf("%s %s does not exist", kind, key)
	}
	text, err := certificate.Authorities(data)
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", kind, key, err)
	}
	return model.CA(text), nil
}
