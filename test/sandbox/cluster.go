package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/tool"
)

// startTimeout is generous because a loaded machine can take minutes to start an API server.
const startTimeout = 5 * time.Minute

// Options configure a cluster. The zero value gives etcd and an API server.
type Options struct {
	// Controllers also starts kube-controller-manager and kube-scheduler. Without them no
	// Deployment makes pods, no Service gets EndpointSlices, and nothing is garbage-collected.
	Controllers bool
	// CRDs are files or folders, absolute or relative to the checkout's root.
	CRDs []string
	// AddToScheme teaches Cluster.Client types beyond the built-in ones.
	AddToScheme []func(*runtime.Scheme) error
	// APIServerArgs and ControllerManagerArgs override the sandbox's own flags.
	APIServerArgs, ControllerManagerArgs []string
}

// Cluster is a running control plane. Its clients and Kubeconfig are an administrator's.
type Cluster struct {
	Config     *rest.Config
	Kubeconfig string
	// Client reads straight from the API server.
	Client    client.WithWatch
	Clientset *kubernetes.Clientset
	// Dir holds the cluster's files, and is removed by Stop.
	Dir string

	apiServerArgs, etcdArgs []string
	etcdURL                 string
	etcd                    *proc.Process

	mu        sync.Mutex
	apiServer *proc.Process
	// controlPlane is stopped last, after the cleanups have ended its clients.
	controlPlane []*proc.Process
	cleanups     []func()
}

// quietLogger keeps controller-runtime's client from printing a stack trace for want of a logger. One set earlier stays.
var quietLogger = sync.OnceFunc(func() { log.SetLogger(logr.Discard()) })

// Start brings a cluster up. ctx bounds the start only; the cluster runs until Stop.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	quietLogger()
	dir, err := os.MkdirTemp("", "hawser-sandbox-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir}
	if err := c.start(ctx, opts); err != nil {
		c.Stop()
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, opts Options) error {
	etcdURL, err := c.startEtcd(ctx)
	if err != nil {
		return err
	}
	if err := c.configureAPIServer(etcdURL, opts.APIServerArgs); err != nil {
		return err
	}
	if err := c.connect(opts.AddToScheme); err != nil {
		return err
	}
	if err := c.StartAPIServer(ctx); err != nil {
		return err
	}
	// CRDs go first because the garbage collector looks for new kinds only every 30 s.
	if err := c.InstallCRDs(opts.CRDs...); err != nil {
		return err
	}
	if opts.Controllers {
		return c.startControllers(ctx, opts.ControllerManagerArgs)
	}
	return nil
}

func (c *Cluster) connect(addToScheme []func(*runtime.Scheme) error) (err error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme)
	builder.Register(addToScheme...)
	if err := builder.AddToScheme(scheme); err != nil {
		return err
	}
	c.Clientset, err = kubernetes.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	c.Kubeconfig, err = c.writeKubeconfig(c.Config.BearerToken, "default")
	return err
}

// Stop ends everything that was started through the cluster, and removes its files.
func (c *Cluster) Stop() {
	c.mu.Lock()
	cleanups, controlPlane := c.cleanups, c.controlPlane
	c.cleanups = nil
	c.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	for _, p := range slices.Backward(controlPlane) {
		p.Kill()
	}
	_ = os.RemoveAll(c.Dir) // A leftover temporary folder should fail no test.
}

func (c *Cluster) onStop(cleanup func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleanups = append(c.cleanups, cleanup)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

// run starts a control plane program and waits until it is ready.
func (c *Cluster) run(
	ctx context.Context, name string, args []string, ready func(context.Context) error,
) (*proc.Process, error) {
	path, err := tool.Find(name)
	if err != nil {
		return nil, err
	}
	p, err := proc.Start(path, args, Environ())
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.controlPlane = append(c.controlPlane, p)
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return p, p.Await(ctx, ready)
}
