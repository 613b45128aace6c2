package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/client-go/util/cert"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/sandbox"
)

const (
	hawserName = "hawser"
	peerName   = "peer"
)

// controller is one of the programs being measured.
type controller struct {
	name  string
	start func(*world) (*instance, error)
}

// instance is a running controller.
type instance struct {
	*proc.Process
	metricsURL string
}

func chooseControllers(f flags) (controllers []controller, err error) {
	if !f.peerOnly {
		// Building now keeps the compiler out of the first measurement.
		if _, err := sandbox.HawserBinary(); err != nil {
			return nil, err
		}
		controllers = append(controllers, controller{hawserName, startHawser})
	}
	if f.peer != "" {
		if _, err := exec.LookPath(f.peer); err != nil {
			return nil, fmt.Errorf("-peer: %w", err)
		}
		controllers = append(controllers, controller{peerName, func(w *world) (*instance, error) {
			return startPeer(w, f.peer, strings.Fields(f.peerArgs))
		}})
	}
	if len(controllers) == 0 {
		return nil, errors.New("-peer-only needs -peer")
	}
	return controllers, nil
}

func startHawser(w *world) (*instance, error) { return launchHawser(w, "--leader-elect=false") }

func launchHawser(w *world, args ...string) (*instance, error) {
	h, err := w.cluster.LaunchHawser(sandbox.HawserOptions{
		Namespace: "kube-system",
		Args:      append([]string{"--target-group-bindings"}, args...),
		Env:       w.sim.Env(),
	})
	if err != nil {
		return nil, err
	}
	return &instance{Process: h.Process, metricsURL: h.MetricsURL}, nil
}

// startPeer turns off only what needs AWS services or CRDs that the benchmark lacks.
func startPeer(w *world, binary string, extraArgs []string) (*instance, error) {
	var ports [3]int
	for i := range ports {
		var err error
		ports[i], err = proc.FreePort()
		if err != nil {
			return nil, err
		}
	}
	certDir := filepath.Join(w.cluster.Dir, "peer")
	if err := ensureCertificate(certDir); err != nil {
		return nil, err
	}
	p, err := proc.Start(binary, append([]string{
		"--kubeconfig=" + w.cluster.Kubeconfig,
		"--cluster-name=bench",
		"--aws-region=" + elbsim.DefaultRegion,
		"--aws-vpc-id=" + elbsim.DefaultVPC,
		"--enable-leader-election=false",
		"--enable-shield=false", "--enable-waf=false", "--enable-wafv2=false",
		"--feature-gates=NLBGatewayAPI=false,ALBGatewayAPI=false,GlobalAcceleratorController=false",
		"--metrics-bind-addr=" + proc.Loopback(ports[0]),
		"--health-probe-bind-addr=" + proc.Loopback(ports[1]),
		"--webhook-bind-port=" + strconv.Itoa(ports[2]),
		"--webhook-cert-dir=" + certDir,
	}, extraArgs...), sandbox.Environ(w.sim.Env()...))
	if err != nil {
		return nil, err
	}
	return &instance{Process: p, metricsURL: "http://" + proc.Loopback(ports[0]) + "/metrics"}, nil
}

// ensureCertificate makes the key only once, so that a timed restart does not include that.
func ensureCertificate(dir string) error {
	certPath, keyPath := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	if ok, _ := cert.CanReadCertAndKey(certPath, keyPath); ok {
		return nil
	}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	return errors.Join(cert.WriteCert(certPath, certPEM), os.WriteFile(keyPath, keyPEM, 0o600))
}

// memory returns the anonymous resident memory in MiB.
func (i *instance) memory() (float64, error) { return i.mebibytes("RssAnon:") }

// peakResident returns the most resident memory so far in MiB, the program's own pages included.
func (i *instance) peakResident() (float64, error) { return i.mebibytes("VmHWM:") }

func (i *instance) mebibytes(field string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", i.PID()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), field)
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}

// cpuSeconds returns the user and system time used so far.
func (i *instance) cpuSeconds() (float64, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", i.PID()))
	if err != nil {
		return 0, err
	}
	// After the command's name, which may hold spaces, these are the 12th and 13th fields.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, system float64
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	const ticksPerSecond = 100
	return (user + system) / ticksPerSecond, err
}
