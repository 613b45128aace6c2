package conformance

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// runEchoPods stands in for a container runtime, since no image can be pulled. Each pod of the suite's echo-basic
// image gets a process of that program, built from the suite's own source. No test that runs calls one for gRPC.
func runEchoPods(s *scene.Scene) {
	program := os.Getenv("HAWSER_ECHO")
	if program == "" {
		s.Fatal("HAWSER_ECHO names no program; run this with make conformance")
	}
	running := map[types.UID]func(){}
	follow := func(ctx context.Context) {
		var pods corev1.PodList
		if s.Cluster.Client.List(ctx, &pods) != nil {
			return
		}
		for _, pod := range pods.Items {
			// A start that fails is tried again, as a kubelet does while a pod's Secret is missing.
			switch image := pod.Spec.Containers[0].Image; {
			case running[pod.UID] != nil || pod.Status.PodIP == "":
			case strings.Contains(image, "/coredns:"):
				running[pod.UID], _ = startDNS(pod)
			case strings.Contains(image, "/echo-basic:") && !hasVariable(pod, "GRPC_ECHO_SERVER"):
				running[pod.UID], _ = startEcho(ctx, s, program, pod)
			}
		}
		for uid, stop := range running {
			if stop != nil && !slices.ContainsFunc(pods.Items, func(p corev1.Pod) bool { return p.UID == uid }) {
				stop()
				delete(running, uid)
			}
		}
	}
	var runtime sync.WaitGroup
	runtime.Go(func() { wait.UntilWithContext(s.Context(), follow, time.Second) })
	s.Cleanup(func() {
		runtime.Wait()
		for _, stop := range running {
			if stop != nil {
				stop()
			}
		}
	})
}

func hasVariable(pod corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.Containers[0].Env, func(v corev1.EnvVar) bool { return v.Name == name })
}

// startEcho gives the program ports of its own, since it listens on every address, and leads the pod's to them.
func startEcho(ctx context.Context, s *scene.Scene, program string, pod corev1.Pod) (stop func(), _ error) {
	env, err := environmentOf(ctx, s, pod)
	if err != nil {
		return nil, err
	}
	var plain int
	for _, names := range [][]string{{"H2C_PORT"}, {"HTTPS_PORT", "TLS_PORT"}, {"HTTP_PORT", "TCP_PORT", "UDP_PORT"}} {
		if plain, err = proc.FreePort(); err != nil {
			return nil, err
		}
		for _, name := range names {
			env = append(env, fmt.Sprint(name, "=", plain))
		}
	}
	lead := leadStreams
	if hasVariable(pod, "UDP_ECHO_SERVER") {
		lead = leadDatagrams
	}
	listener, err := lead(pod.Status.PodIP, proc.Loopback(plain))
	if err != nil {
		return nil, err
	}
	process, err := proc.Start(program, nil, sandbox.Environ(env...))
	if err != nil {
		listener.Close()
		return nil, err
	}
	return func() {
		listener.Close()
		process.Kill()
	}, nil
}

// environmentOf returns a pod's variables, with paths that lead to its Secret's files.
func environmentOf(ctx context.Context, s *scene.Scene, pod corev1.Pod) ([]string, error) {
	container, root := pod.Spec.Containers[0], filepath.Join(s.Temp, string(pod.UID))
	for _, volume := range pod.Spec.Volumes {
		at := slices.IndexFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name })
		if volume.Secret == nil || at < 0 {
			continue
		}
		var secret corev1.Secret
		key := client.ObjectKey{Namespace: pod.Namespace, Name: volume.Secret.SecretName}
		if err := s.Cluster.Client.Get(ctx, key, &secret); err != nil {
			return nil, err
		}
		folder := filepath.Join(root, container.VolumeMounts[at].MountPath)
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return nil, err
		}
		for _, item := range volume.Secret.Items {
			if err := os.WriteFile(filepath.Join(folder, item.Path), secret.Data[item.Key], 0o600); err != nil {
				return nil, err
			}
		}
	}
	fields := map[string]string{"metadata.name": pod.Name, "metadata.namespace": pod.Namespace}
	var env []string
	for _, v := range container.Env {
		switch {
		case v.ValueFrom != nil && v.ValueFrom.FieldRef != nil:
			v.Value = fields[v.ValueFrom.FieldRef.FieldPath]
		case filepath.IsAbs(v.Value):
			v.Value = filepath.Join(root, v.Value)
		}
		env = append(env, v.Name+"="+v.Value)
	}
	return env, nil
}
