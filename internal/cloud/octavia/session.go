// Package octavia talks to OpenStack: it logs in, queues the writes of each load balancer, and keeps the members of
// pools.
package octavia

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
)

const (
	callTimeout = 60 * time.Second
	// recheck is how long a changed Secret or file can go unnoticed. It also spaces out
	// failed logins, which would otherwise lock the account.
	recheck = 5 * time.Second
)

// Connector hands out sessions, and is the cloud.Backend for Octavia. It is safe for concurrent use.
type Connector struct {
	Config *config.Config
	// Environ is os.Environ.
	Environ func() []string
	// ReadSecret reads a Secret of Hawser's own namespace.
	ReadSecret func(ctx context.Context, name string) (map[string][]byte, error)
	// BeforeAdding prepares the way for members of the pool with this description. It may be nil.
	BeforeAdding func(
		ctx context.Context, s *Session, description string, protocol corev1.Protocol, members []cloud.Change,
	) error

	logins  locks
	queues  locks
	entries sync.Map                  // The credentials' name to *entry, which logins guards.
	homes   cloud.Notes[string, home] // By the pool's ID.
}

type entry struct {
	checked time.Time
	session *Session
	err     error
}

// Session is one identity's connection.
type Session struct {
	// Octavia is the load balancer API.
	Octavia *gophercloud.ServiceClient

	login    login
	provider *gophercloud.ProviderClient
	queues   *locks
	services sync.Map // A service's name to its client.
	// additive is set once Octavia is known to take additive batches.
	additive atomic.Bool
}

// Connect returns the session for named credentials, or for Hawser's own.
func (c *Connector) Connect(ctx context.Context, name string) (*Session, error) {
	unlock, err := c.logins.lock(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	stored, _ := c.entries.LoadOrStore(name, &entry{})
	e := stored.(*entry)
	if time.Since(e.checked) < recheck {
		return e.session, e.err
	}

	session := e.session
	l, err := c.resolve(ctx, name)
	var status apierrors.APIStatus
	serverTrouble := errors.As(err, &status) && status.Status().Code >= http.StatusTooManyRequests
	switch {
	case serverTrouble && session != nil:
		err = nil // An API server in trouble is no reason to stop talking to the cloud.
	case err != nil:
		session, err = nil, problem.Errorf(problem.Denied, problem.ReasonAccessDenied, "%v", err)
	case session == nil || session.login != l:
		session, err = c.dial(ctx, l)
	}
	if ctx.Err() == nil {
		if e.session != nil && e.session != session {
			e.session.provider.HTTPClient.CloseIdleConnections()
		}
		*e = entry{checked: time.Now(), session: session, err: err}
	}
	return session, err
}

func (c *Connector) dial(ctx context.Context, l login) (*Session, error) {
	tlsConfig, err := l.tlsConfig()
	var provider *gophercloud.ProviderClient
	if err == nil {
		provider, err = openstack.NewClient(l.AuthURL)
	}
	if err != nil {
		return nil, problem.Errorf(problem.Denied, problem.ReasonAccessDenied, "OpenStack settings: %v", err)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = tlsConfig
	provider.HTTPClient = http.Client{Transport: fence{transport}, Timeout: callTimeout}
	provider.UserAgent.Prepend("hawser")
	provider.UseTokenLock()
	if err := openstack.Authenticate(ctx, provider, l.authOptions()); err != nil {
		sorted := Explain(err, "log in to "+l.AuthURL)
		if sorted.Kind.NeedsPerson() {
			// Keystone's 404 is about a credential, and must not read as a pool that is gone.
			sorted.Kind, sorted.Reason = problem.Denied, problem.ReasonAccessDenied
		}
		return nil, sorted
	}
	s := &Session{login: l, provider: provider, queues: &c.queues}
	s.Octavia, err = s.service("Octavia", openstack.NewLoadBalancerV2)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (l *login) tlsConfig() (*tls.Config, error) {
	out := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: l.TLSInsecure}
	if l.ca != "" {
		out.RootCAs = x509.NewCertPool()
		if !out.RootCAs.AppendCertsFromPEM([]byte(l.ca)) {
			return nil, errors.New("the CA holds no PEM certificate")
		}
	}
	if l.certFile != "" {
		pair, err := tls.LoadX509KeyPair(l.certFile, l.keyFile)
		if err != nil {
			return nil, fmt.Errorf("the client certificate: %w", err)
		}
		out.Certificates = []tls.Certificate{pair}
	}
	return out, nil
}

// fence stops every write of a deposed leader at the last possible moment, the SDK's own retries included.
type fence struct{ *http.Transport }

func (f fence) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/auth/tokens") {
		if err := cloud.Fenced(r.Context()); err != nil {
			if r.Body != nil {
				r.Body.Close()
			}
			return nil, err
		}
	}
	return f.Transport.RoundTrip(r)
}

type opener func(*gophercloud.ProviderClient, gophercloud.EndpointOpts) (*gophercloud.ServiceClient, error)

// service finds an API once. The SDK asks the endpoint for its versions each time, so this can fail as any call can.
func (s *Session) service(name string, open opener) (*gophercloud.ServiceClient, error) {
	if client, ok := s.services.Load(name); ok {
		return client.(*gophercloud.ServiceClient), nil
	}
	availability := gophercloud.Availability(s.login.EndpointType)
	client, err := open(s.provider, gophercloud.EndpointOpts{Region: s.login.Region, Availability: availability})
	_, unlisted := errors.AsType[*gophercloud.ErrEndpointNotFound](err)
	_, badType := errors.AsType[*openstack.ErrInvalidAvailabilityProvided](err)
	switch {
	case unlisted || badType:
		return nil, problem.Errorf(problem.Denied, problem.ReasonAccessDenied,
			"find %s in region %q: %v; check the region, the endpoint type and that a project is set",
			name, s.login.Region, err)
	case err != nil:
		// Never Gone: a 404 here says nothing about a pool.
		return nil, problem.Errorf(problem.Retry, problem.ReasonCloudError,
			"%s", Explain(err, "ask "+name+" for its versions").Message)
	}
	s.services.Store(name, client)
	return client, nil
}

// Project is the ID of the project that the session works in.
func (s *Session) Project() string {
	if result, ok := s.provider.GetAuthResult().(interface {
		ExtractProject() (*tokens.Project, error)
	}); ok {
		if project, err := result.ExtractProject(); err == nil && project != nil {
			return project.ID
		}
	}
	return s.login.TenantID
}

// Region is the configured region, which may be empty.
func (s *Session) Region() string { return s.login.Region }

// Neutron is the network API.
func (s *Session) Neutron() (*gophercloud.ServiceClient, error) {
	return s.service("Neutron", openstack.NewNetworkV2)
}

// Barbican is the key manager API.
func (s *Session) Barbican() (*gophercloud.ServiceClient, error) {
	return s.service("Barbican", openstack.NewKeyManagerV1)
}

// Environment returns the OS_* variables that give the Terraform provider the same identity.
func (c *Connector) Environment(ctx context.Context, name string) ([]string, error) {
	l, err := c.resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	if l.TrustID != "" {
		// The provider knows no trusts, so it gets a fresh token.
		s, err := c.dial(ctx, l)
		if err != nil {
			return nil, err
		}
		s.provider.HTTPClient.CloseIdleConnections()
		l = login{
			OpenStack: config.OpenStack{
				AuthURL: l.AuthURL, Region: l.Region, EndpointType: l.EndpointType, TLSInsecure: l.TLSInsecure,
			},
			ca: l.ca, certFile: l.certFile, keyFile: l.keyFile, token: config.Secret(s.provider.Token()),
		}
	}
	if l.UserID != "" && l.ApplicationCredentialID == "" {
		// The provider adds a domain to every user, which is not allowed beside an ID. So it gets the name.
		s, err := c.Connect(ctx, name)
		if err != nil {
			return nil, err
		}
		if result, ok := s.provider.GetAuthResult().(interface{ ExtractUser() (*tokens.User, error) }); ok {
			if user, err := result.ExtractUser(); err == nil && user != nil {
				l.UserID, l.Username, l.UserDomainID = "", user.Name, user.Domain.ID
			}
		}
	}
	var variables []string
	for key, value := range map[string]string{
		"AUTH_URL": l.AuthURL, "REGION_NAME": l.Region, "ENDPOINT_TYPE": l.EndpointType,
		"USER_ID": l.UserID, "USERNAME": l.Username, "PASSWORD": string(l.Password), "TOKEN": string(l.token),
		"USER_DOMAIN_ID": l.UserDomainID, "USER_DOMAIN_NAME": l.UserDomainName,
		"PROJECT_ID": l.TenantID, "PROJECT_NAME": l.TenantName,
		"PROJECT_DOMAIN_ID": l.TenantDomainID, "PROJECT_DOMAIN_NAME": l.TenantDomainName,
		"APPLICATION_CREDENTIAL_ID":     l.ApplicationCredentialID,
		"APPLICATION_CREDENTIAL_NAME":   l.ApplicationCredentialName,
		"APPLICATION_CREDENTIAL_SECRET": string(l.ApplicationCredentialSecret),

		"CACERT": l.ca, "CERT": l.certFile, "KEY": l.keyFile, "INSECURE": fmt.Sprint(l.TLSInsecure),
		"ALLOW_REAUTH": fmt.Sprint(l.token == ""),
		// Providers before 2.0 would otherwise look for Neutron LBaaS.
		"USE_OCTAVIA": "true",
	} {
		if value != "" {
			variables = append(variables, "OS_"+key+"="+value)
		}
	}
	slices.Sort(variables)
	return variables, nil
}

// ProviderSettings returns the provider block that these variables need, if any. The provider ignores OS_INSECURE.
func ProviderSettings(environment []string) string {
	if slices.Contains(environment, "OS_INSECURE=true") {
		return "provider \"openstack\" {\n  insecure = true\n}\n"
	}
	return ""
}
