package haproxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/cloud/haproxy/socket"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
)

// secretLife is how soon a renewed certificate is used for new connections.
const secretLife = 10 * time.Second

// dialer connects to the nodes of one set. Their addresses come from the configuration alone.
type dialer struct {
	settings   config.HAProxy
	readSecret func(ctx context.Context, name string) (map[string][]byte, error)

	mu     sync.Mutex
	tls    *tls.Config
	readAt time.Time
}

func (d *dialer) dial(ctx context.Context, address string) (*socket.Session, error) {
	connector := net.Dialer{Timeout: socket.Patience}
	network := "tcp"
	if path, local := strings.CutPrefix(address, config.UnixPrefix); local {
		network, address = "unix", path
	}
	conn, err := connector.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if network == "unix" || d.settings.PlainTCP {
		return socket.Open(ctx, conn)
	}
	settings, err := d.tlsSettings(ctx)
	if err != nil {
		_ = conn.Close() // Nothing was sent.
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address) // The configuration has been checked.
	settings.ServerName = cmp.Or(d.settings.TLSServerName, host)
	session, err := socket.Open(ctx, tls.Client(conn, settings))
	return session, d.explainTLS(err)
}

func (d *dialer) explainTLS(err error) error {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	remote, _ := errors.AsType[*net.OpError](err)
	switch {
	case unverified:
		return denied(
			"%v; ca.crt in Secret %s has to be its certificate's authority, and that certificate has to name "+
				"the node's address or tls-server-name",
			err,
			d.settings.TLSSecret,
		)
	case plain:
		return denied("it does not speak TLS; `ssl` on a `stats socket` line may do nothing, so use a `listen` section")
	case remote != nil && remote.Op == "remote error":
		return denied("it refuses the certificate in Secret %s (%v); its ca-file has to have that one's authority",
			d.settings.TLSSecret, remote.Err)
	}
	return err
}

func denied(format string, args ...any) *problem.Error {
	return problem.Errorf(problem.Denied, problem.ReasonAccessDenied, format, args...)
}

// tlsSettings returns a copy. Once the Secret has been read, a reload is followed also while Kubernetes is down.
func (d *dialer) tlsSettings(ctx context.Context) (*tls.Config, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.readAt) > secretLife {
		wait := socket.Patience
		if d.tls != nil {
			wait = pollEvery
		}
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		fresh, err := d.readTLS(ctx)
		if err != nil && d.tls == nil {
			return nil, err
		}
		d.tls, d.readAt = cmp.Or(fresh, d.tls), time.Now()
	}
	return d.tls.Clone(), nil
}

func (d *dialer) readTLS(ctx context.Context) (*tls.Config, error) {
	name := d.settings.TLSSecret
	data, err := d.readSecret(ctx, name)
	if err != nil {
		return nil, denied("Secret %s in Hawser's namespace cannot be read: %v", name, err)
	}
	certificate, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, denied("Secret %s needs a client certificate in tls.crt and its key in tls.key: %v", name, err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(data["ca.crt"]) {
		return nil, denied("Secret %s needs the authority of the nodes' certificates in ca.crt", name)
	}
	return &tls.Config{
		Certificates: []tls.Certificate{certificate},
		RootCAs:      authorities,
		MinVersion:   tls.VersionTLS12,
	}, nil
}
