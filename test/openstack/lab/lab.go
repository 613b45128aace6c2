// Package lab starts the OpenStack lab from Go, and calls its APIs without any of the product's code.
package lab

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

// Lab is a running Keystone, Neutron, Barbican and Octavia.
type Lab struct {
	Dir string
	// Env has the OS_* and OSLAB_* variables.
	Env map[string]string

	owned  bool
	mu     sync.Mutex
	token  string
	issued time.Time
}

func script(args ...string) *exec.Cmd {
	_, file, _, _ := runtime.Caller(0)
	cmd := exec.Command(filepath.Join(filepath.Dir(file), "openstack-lab"), args...)
	cmd.Stderr = os.Stderr
	return cmd
}

// Start brings up a lab with five node ports and a data plane, so it needs `openstack-lab isolate`. If HAWSER_LAB names
// the folder of one that is up, it uses that, and needs `openstack-lab enter`.
func Start() (*Lab, error) {
	l := &Lab{Dir: os.Getenv("HAWSER_LAB"), Env: map[string]string{}}
	if l.Dir == "" {
		var err error
		l.Dir, err = os.MkdirTemp("", "hawser-lab-")
		if err != nil {
			return nil, err
		}
		l.owned = true
		up := script("up", l.Dir)
		up.Env = append(os.Environ(), "OSLAB_DATAPLANE=1", "OSLAB_NODES=5", "OSLAB_DELAY=0.05")
		if err := up.Run(); err != nil {
			return nil, fmt.Errorf("start the lab (`make test-openstack` installs it): %w", err)
		}
	}
	out, err := script("env", l.Dir).Output()
	if err != nil {
		l.Stop()
		return nil, err
	}
	for line := range strings.Lines(string(out)) {
		key, value, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(line, "export ")), "=")
		l.Env[key] = value
	}
	return l, nil
}

// Stop ends a lab that Start brought up.
func (l *Lab) Stop() {
	if l.owned && script("down", l.Dir).Run() == nil {
		os.RemoveAll(l.Dir)
	}
}

// Break puts a load balancer into ERROR.
func (l *Lab) Break(id string) error { return script("break", l.Dir, id).Run() }

// Node returns the server ID, the port ID and the address of a seeded node.
func (l *Lab) Node(i int) (server, port, address string) {
	nth := func(key string) string { return strings.Split(l.Env[key], ",")[i] }
	return nth("OSLAB_NODE_IDS"), nth("OSLAB_NODE_PORT_IDS"), nth("OSLAB_NODE_ADDRESSES")
}

// URL returns the address of a path, and tells the service from its start.
func (l *Lab) URL(path string) string {
	switch {
	case strings.HasPrefix(path, "/v2/"):
		return l.Env["OSLAB_OCTAVIA_URL"] + path
	case strings.HasPrefix(path, "/v2.0/"):
		return l.Env["OSLAB_NEUTRON_URL"] + path
	case strings.HasPrefix(path, "/v1/"):
		return l.Env["OSLAB_BARBICAN_URL"] + path
	}
	return strings.TrimSuffix(l.Env["OS_AUTH_URL"], "/v3") + path
}

// Login returns a token for one of the lab's accounts, in the project of the same name.
func (l *Lab) Login(account string) (string, error) {
	body := fmt.Sprintf(
		`{"auth": {"identity": {"methods": ["password"],
		"password": {"user": {"name": %q, "domain": {"id": "default"}, "password": %q}}},
		"scope": {"project": {"name": %[1]q, "domain": {"id": "default"}}}}}`,
		account,
		l.Env["OS_PASSWORD"],
	)
	reply, err := http.Post(l.URL("/v3/auth/tokens"), "application/json", strings.NewReader(body))
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusCreated {
		return "", fmt.Errorf("log in as %s: %s", account, reply.Status)
	}
	return reply.Header.Get("X-Subject-Token"), nil
}

// Call sends JSON as the lab's user. It decodes the reply into out, or copies it if out is a *[]byte.
func (l *Lab) Call(method, path, body string, out any) (err error) {
	l.mu.Lock()
	if l.token == "" || time.Since(l.issued) > 30*time.Minute {
		l.token, err = l.Login("lab")
		l.issued = time.Now()
	}
	token := l.token
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return l.CallAs(token, method, path, body, out)
}

// CallAs is Call with another token.
func (l *Lab) CallAs(token, method, path, body string, out any) error {
	request, err := http.NewRequest(method, l.URL(path), strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("X-Auth-Token", token)
	request.Header.Set("Content-Type", "application/json")
	raw, verbatim := out.(*[]byte)
	if verbatim {
		request.Header.Set("Accept", "application/octet-stream")
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	switch {
	case err != nil:
		return err
	case reply.StatusCode >= 300:
		return fmt.Errorf("%s %s: %d %s", method, path, reply.StatusCode, bytes.TrimSpace(data))
	case verbatim:
		*raw = data
	case out != nil:
		return json.Unmarshal(data, out)
	}
	return nil
}

// PodRange has addresses for pods. It lies in no Neutron subnet, so no security group filters it.
const PodRange = "10.244.0.0/16"

// RoutePods makes each address of PodRange local. Call it after Start, which makes sure that the network is the lab's.
func (*Lab) RoutePods() error {
	if out, err := exec.Command("ip", "route", "replace", "local", PodRange, "dev", "lo").CombinedOutput(); err != nil {
		return fmt.Errorf("route the pods' addresses: %w: %s", err, out)
	}
	return nil
}
