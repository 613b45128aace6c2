package scene

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/test/sandbox"
)

// Command runs hawser against the scene's cluster and Hawser. It fails the test unless the output has the text.
func (s *Scene) Command(succeeds bool, text string, args ...string) (output string) {
	s.Helper()
	where := []string{"--kubeconfig=" + s.Cluster.Kubeconfig, "--hawser-namespace=" + s.Home}
	process, err := sandbox.ExecHawser(append(args, where...), nil)
	s.Must(err)
	if err := process.Wait(); (err == nil) != succeeds || !strings.Contains(process.Log(), text) {
		s.Fatalf("hawser %s ended with %v, and should say %q:\n%s", strings.Join(args, " "), err, text, process.Log())
	}
	return process.Log()
}

// Rebuilt returns an empty scene in another cluster, with the same Namespace and configuration, and another Home.
func (s *Scene) Rebuilt(cluster *sandbox.Cluster) *Scene {
	next := New(s.T, cluster)
	next.Namespace, next.Config, next.Args, next.Env = s.Namespace, s.Config, s.Args, s.Env
	next.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}})
	return next
}
