package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"hawser.dev/hawser/test/proc"
)

func (c *Cluster) startEtcd(ctx context.Context) (url string, err error) {
	clientPort, err := proc.FreePort()
	if err != nil {
		return "", err
	}
	peerPort, err := proc.FreePort()
	if err != nil {
		return "", err
	}
	url = "http://" + proc.Loopback(clientPort)
	peerURL := "http://" + proc.Loopback(peerPort)
	c.etcdURL, c.etcdArgs = url, []string{
		"--data-dir=" + c.path("etcd"),
		"--listen-client-urls=" + url,
		"--advertise-client-urls=" + url,
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--initial-cluster=default=" + peerURL,
		"--watch-progress-notify-interval=5s",
		"--unsafe-no-fsync",
		"--log-level=warn",
	}
	return url, c.runEtcd(ctx)
}

func (c *Cluster) runEtcd(ctx context.Context) (err error) {
	c.etcd, err = c.run(ctx, "etcd", c.etcdArgs, proc.Answers(http.DefaultClient, c.etcdURL+"/health"))
	return err
}

// configureAPIServer fixes the address, keys and flags, so that they survive a restart.
func (c *Cluster) configureAPIServer(etcdURL string, extraArgs []string) error {
	port, err := proc.FreePort()
	if err != nil {
		return err
	}
	servingCert, servingKey, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	for name, content := range map[string][]byte{
		"tls.crt":     servingCert,
		"tls.key":     servingKey,
		"signing.key": signingKey,
		"tokens.csv":  []byte(token + ",admin,admin,system:masters\n"),
	} {
		if err := os.WriteFile(c.path(name), content, 0o600); err != nil {
			return err
		}
	}
	c.Config = &rest.Config{
		Host:            "https://" + proc.Loopback(port),
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: servingCert},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	c.apiServerArgs = append([]string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(port),
		// Endpoints may not hold a loopback address, so the "kubernetes" Service gets none.
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		// With no such address on any node, `kubectl logs` and `exec` fail without dialling.
		"--kubelet-preferred-address-types=ExternalDNS",
		"--cert-dir=" + c.Dir,
		"--tls-cert-file=" + c.path("tls.crt"),
		"--tls-private-key-file=" + c.path("tls.key"),
		"--token-auth-file=" + c.path("tokens.csv"),
		"--authorization-mode=RBAC",
		"--service-account-issuer=" + c.Config.Host,
		"--service-account-key-file=" + c.path("signing.key"),
		"--service-account-signing-key-file=" + c.path("signing.key"),
		"--service-cluster-ip-range=10.96.0.0/16,fd00:96::/108",
		"--allow-privileged",
		// This one is off by default, but some distributions turn it on and it needs extra RBAC.
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		// These two wait for kube-controller-manager, which is optional here.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
	}, extraArgs...)
	return nil
}

// StopAPIServer kills the API server, as a crash would. etcd keeps the data.
func (c *Cluster) StopAPIServer() {
	c.mu.Lock()
	p := c.apiServer
	c.mu.Unlock()
	p.Kill()
}

// StartAPIServer starts a stopped API server at its old address, and waits until it is ready.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	p, err := c.run(ctx, "kube-apiserver", c.apiServerArgs, func(ctx context.Context) error {
		if err := c.Clientset.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		_, err := c.Clientset.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apiServer = p
	return nil
}

// RestartAPIServer kills the API server and starts it again.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.StopAPIServer()
	return c.StartAPIServer(ctx)
}

func (c *Cluster) startControllers(ctx context.Context, managerArgs []string) error {
	schedulerErr := make(chan error, 1)
	go func() { schedulerErr <- c.startScheduler(ctx) }()

	_, err := c.run(ctx, "kube-controller-manager", append([]string{
		"--kubeconfig=" + c.Kubeconfig,
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
		// Tests set a node's condition themselves. On a busy machine, a late lease would cut off the nodes of them all.
		"--node-monitor-grace-period=10m",
		// By default it creates this folder under /usr.
		"--flex-volume-plugin-dir=" + c.path("flexvolume"),
	}, managerArgs...), func(ctx context.Context) error {
		_, err := c.Clientset.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	return errors.Join(err, <-schedulerErr)
}

func (c *Cluster) startScheduler(ctx context.Context) error {
	port, err := proc.FreePort()
	if err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: c.Config.TLSClientConfig})
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	_, err = c.run(ctx, "kube-scheduler", []string{
		"--kubeconfig=" + c.Kubeconfig,
		"--leader-elect=false",
		"--bind-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(port),
		"--tls-cert-file=" + c.path("tls.crt"),
		"--tls-private-key-file=" + c.path("tls.key"),
	}, proc.Answers(client, fmt.Sprintf("https://%s/readyz", proc.Loopback(port))))
	return err
}
