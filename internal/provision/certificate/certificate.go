// Package certificate checks the contents of a TLS Secret and converts them for a cloud.
package certificate

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"software.sslmate.com/src/go-pkcs12"

	"hawser.dev/hawser/internal/lenient"
)

// Bundle is a certificate, its chain and its key.
type Bundle struct {
	// CertificatePEM and KeyPEM are the PEM blocks of tls.crt and tls.key, without any text around them.
	CertificatePEM, KeyPEM string

	leaf  *x509.Certificate
	chain []*x509.Certificate
	key   crypto.PrivateKey
}

// Parse reads tls.crt, tls.key and ca.crt. No error quotes any of them.
func Parse(data map[string][]byte) (*Bundle, error) {
	clean := func(key string) []byte { return []byte(lenient.Text(data[key])) }
	if len(data["tls.crt"]) == 0 || len(data["tls.key"]) == 0 {
		return nil, errors.New("it needs both tls.crt and tls.key")
	}
	own, err := certificates(clean("tls.crt"))
	if err != nil || len(own) == 0 {
		return nil, errors.New("tls.crt is not a list of PEM certificates")
	}
	authorities, err := certificates(clean("ca.crt"))
	if err != nil {
		return nil, errors.New("ca.crt holds a damaged certificate")
	}
	if bytes.Contains(data["tls.key"], []byte("ENCRYPTED")) {
		return nil, errors.New("tls.key has a passphrase; store it without one")
	}

	// The leaf is whichever certificate the key belongs to, so a chain in the wrong order works too.
	for _, leaf := range own {
		pair, err := tls.X509KeyPair(encode(leaf), clean("tls.key"))
		if err != nil {
			continue
		}
		if leaf.Subject.CommonName == "" && len(leaf.DNSNames) == 0 {
			return nil, errors.New("the certificate has neither a common name nor a DNS name")
		}
		return &Bundle{
			CertificatePEM: string(encode(own...)), KeyPEM: keyPEM(clean("tls.key")),
			leaf: leaf, key: pair.PrivateKey, chain: chainOf(leaf, own, authorities),
		}, nil
	}
	return nil, errors.New("tls.key is not a PEM private key that matches the certificate in tls.crt")
}

func keyPEM(data []byte) string {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if slices.Contains([]string{"PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"}, block.Type) {
			return string(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes}))
		}
	}
	return ""
}

func certificates(data []byte) ([]*x509.Certificate, error) {
	var all []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		parsed, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		all = append(all, parsed)
	}
	return all, nil
}

// chainOf follows the issuers upwards. All of tls.crt is served, since it may hold cross-signed
// alternatives; from ca.crt, which may be an unrelated trust store, only the intermediates on the path.
func chainOf(leaf *x509.Certificate, own, authorities []*x509.Certificate) []*x509.Certificate {
	candidates := slices.Concat(own, slices.DeleteFunc(authorities, func(c *x509.Certificate) bool {
		return bytes.Equal(c.RawSubject, c.RawIssuer)
	}))
	chain := []*x509.Certificate{leaf}
	for {
		i := slices.IndexFunc(candidates, func(c *x509.Certificate) bool {
			return bytes.Equal(c.RawSubject, chain[len(chain)-1].RawIssuer) && !slices.ContainsFunc(chain, c.Equal)
		})
		if i < 0 {
			break
		}
		chain = append(chain, candidates[i])
	}
	for _, c := range own {
		if !slices.ContainsFunc(chain, c.Equal) {
			chain = append(chain, c)
		}
	}
	return chain[1:]
}

func encode(certificates ...*x509.Certificate) []byte {
	var out []byte
	for _, c := range certificates {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
	}
	return out
}

// HasCommonName reports whether the subject has one. Many issuers leave it out.
func (b *Bundle) HasCommonName() bool { return b.leaf.Subject.CommonName != "" }

// Hosts returns the DNS names in lower case. It leaves out what is no host name, since a certificate can have any text.
func (b *Bundle) Hosts() (hosts []string) {
	for _, name := range b.leaf.DNSNames {
		name = strings.ToLower(name)
		if len(validation.IsDNS1123Subdomain(strings.TrimPrefix(name, "*."))) == 0 {
			hosts = append(hosts, name)
		}
	}
	return hosts
}

// LeafPEM is the certificate alone.
func (b *Bundle) LeafPEM() string { return string(encode(b.leaf)) }

// ChainPEM is the intermediates alone.
func (b *Bundle) ChainPEM() string { return string(encode(b.chain...)) }

// Fingerprint changes when what is served changes. PKCS12 is salted, so its bytes cannot tell.
func (b *Bundle) Fingerprint() string {
	sum := sha256.Sum256([]byte(b.LeafPEM() + b.ChainPEM()))
	return hex.EncodeToString(sum[:10])
}

// Kind names the type and the size of the key, and what it may be used for.
func (b *Bundle) Kind() string {
	size := 0
	switch key := b.leaf.PublicKey.(type) {
	case *rsa.PublicKey:
		size = key.N.BitLen()
	case *ecdsa.PublicKey:
		size = key.Params().BitSize
	}
	return fmt.Sprintf("%s-%d %d %d", b.leaf.PublicKeyAlgorithm, size, b.leaf.KeyUsage, b.leaf.ExtKeyUsage)
}

// PKCS12 encodes the bundle with no passphrase. Its cipher is the one that OpenSSL 1 and 3 both read.
func (b *Bundle) PKCS12() ([]byte, error) {
	data, err := pkcs12.LegacyDES.Encode(b.key, b.leaf, b.chain, "")
	if err != nil {
		return nil, fmt.Errorf("encode the certificate as PKCS12: %w", err)
	}
	return data, nil
}

// Authorities returns the certificates in a ca.crt as PEM, without anything else that it holds.
func Authorities(data []byte) (string, error) {
	all, err := certificates([]byte(lenient.Text(data)))
	if err != nil || len(all) == 0 {
		return "", errors.New("its ca.crt is missing, or is not a list of PEM certificates")
	}
	return string(encode(all...)), nil
}
