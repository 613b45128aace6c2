package e2e

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/test/elbsim"
)

// abandon puts targets into a group that no longer answer.
func abandon(g *elbsim.Group, addresses ...string) {
	for _, address := range addresses {
		t := elbsim.Target{ID: address, Port: 8080}
		if strings.HasPrefix(address, "10.7.") {
			t.Zone = "all"
		}
		g.Register(t)
		g.SetHealth(t, elbsim.Health{State: elbsim.Unhealthy, Reason: "Target.Timeout"})
	}
}

func answering(cmd *exec.Cmd, answer string) *exec.Cmd {
	cmd.Stdin = strings.NewReader(answer)
	return cmd
}

func TestReleaseRemovesOnlyWhatWasShownAndIsNotOurs(t *testing.T) {
	w := newWorld(t)
	w.sim.Configure(func(o *elbsim.Options) { o.DeregisterNeedsZone = true })
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	_, slice := w.external("web", "10.0.2.1", "10.0.2.2")
	w.start()
	w.expectReady(w.bind("web", group.ARN))
	w.expectSettled()
	must(t, w.hawser.Stop())
	// The first is now only in the ledger, and 10.0.2.3 is only wanted.
	w.setEndpoints(slice, "10.0.2.2", "10.0.2.3")
	abandon(group, "10.0.2.1", "10.0.2.2", "10.0.2.3", "10.0.2.7", "10.0.2.8", "10.7.0.1")
	group.Register(vm, elbsim.Target{ID: "10.0.2.9", Port: 8080})

	for part, args := range map[string][]string{
		"choose the targets":       {group.ARN},
		"name the pool":            {"--unhealthy"},
		"is not an ARN":            {"web", "--unhealthy"},
		"not a range":              {group.ARN, "--cidr=10.0.2.7"},
		"did you mean 10.0.0.0/16": {group.ARN, "--cidr=10.0.2.0/16"},
		"--cidr is empty":          {group.ARN, "--cidr=", "--unhealthy", "--yes"},
		"this cluster's own":       {"--ledger", w.ledgers()[0].Name, "--yes"},
		"nothing is removed":       {group.ARN, "--unhealthy", "--yes", "--as=nobody"},
	} {
		w.expectOutput(w.scoped(append([]string{"release"}, args...)...), 1, part)
	}
	w.expectOutput(w.scoped("release", group.ARN, "--cidr=10.0.2.0/24", "--dry-run", "--yes"), 0,
		"keep 10.0.2.1:8080 unhealthy it is in this cluster's ledger",
		"keep 10.0.2.3:8080 unhealthy TargetBinding "+w.ns+"/web wants it",
		"- deregister 10.0.2.7:8080", "keep 10.0.2.9:8080 healthy something may be serving",
		"2 serving targets would stay")
	for _, answer := range []string{"", "n\n"} {
		w.expectOutput(answering(w.scoped("release", group.ARN, "--unhealthy"), answer), 1,
			"Deregister 3 targets? [y/N]", "nothing was changed")
	}
	w.expectNoWritesBy(person)

	t.Log("while the question stands, one target recovers and another fails")
	cmd := w.scoped("release", group.ARN, "--unhealthy")
	in, err := cmd.StdinPipe()
	must(t, err)
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	out := bufio.NewReader(pipe)
	_, err = out.ReadString('?')
	must(t, err)
	group.SetHealth(elbsim.Target{ID: "10.0.2.8", Port: 8080}, elbsim.Health{State: elbsim.Healthy})
	abandon(group, "10.0.2.9")
	_, err = io.WriteString(in, "y\n")
	must(t, err)
	rest, err := io.ReadAll(out)
	must(t, err)
	must(t, cmd.Wait())
	must(t, contains(string(rest), "Deregistered 2 targets", "1 changed meanwhile"))
	w.expectDeregistered(group, at8080("10.0.2.7", "10.7.0.1")...)

	live := w.scoped("release", group.ARN, "--cidr=10.0.2.0/24", "--include-live", "--yes")
	removed := decode[struct{ Removed []string }](w, live).Removed
	must(t, contains(strings.Join(removed, " "), "10.0.2.8:8080 10.0.2.9:8080"))
	must(t, group.Holds(append(at8080("10.0.2.1", "10.0.2.2", "10.0.2.3"), vm.String())...))
}

func TestReleaseByALedger(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	abandon(group, "10.0.2.1", "10.0.2.2", "10.0.2.5")
	group.Register(elbsim.Target{ID: "10.0.2.3", Port: 8080})
	backup := &v1beta1.TargetLedger{Spec: v1beta1.TargetLedgerSpec{
		FormatVersion: ledger.FormatVersion, Cluster: "destroyed", Count: 4,
		Pool: v1beta1.LedgerPool{Cloud: string(cloud.AWS), ID: group.ARN},
		Bindings: []v1beta1.LedgerBinding{
			{Namespace: "shop", Name: "web", DeletionPolicy: v1beta1.DeletionDeregister},
		},
	}}
	for _, address := range []string{"10.0.2.1", "10.0.2.2", "10.0.2.3", "10.0.2.4"} {
		backup.Spec.Targets = append(
			backup.Spec.Targets,
			v1beta1.LedgerTarget{ID: address, Port: 8080, Bindings: []int32{0}},
		)
	}
	backup.Name = ledger.Name("destroyed", cloud.PoolID{Cloud: cloud.AWS, ID: group.ARN})
	backup.Kind, backup.Namespace = "TargetLedger", w.ns
	text, err := yaml.Marshal(backup)
	must(t, err)
	file := filepath.Join(t.TempDir(), "ledger.yaml")
	must(t, os.WriteFile(file, text, 0o600))

	w.expectOutput(w.scoped("release", w.sim.AddGroup(elbsim.GroupOptions{}).ARN, "--ledger-file", file), 1,
		"the ledger is of "+group.ARN)
	w.expectOutput(w.scoped("release", "--ledger-file", os.DevNull), 1, "does not hold one TargetLedger")
	clusterless := []string{"release", "--ledger-file", file, "--cidr=10.0.2.1/32", "--yes", "--kubeconfig", os.DevNull}
	w.expectOutput(w.command(clusterless...), 1, "--no-cluster")
	w.expectOutput(w.command(append(clusterless, "--no-cluster")...), 0, "Deregistered 1 target.")

	w.create(backup)
	w.expectOutput(w.scoped("check", "--leader-elect=false"), 0, "hawser release --ledger "+backup.Name)
	w.expectOutput(answering(w.scoped("release", "--ledger", backup.Name), "yes\n"), 0, "Deregister 1 target?")
	must(t, w.get(backup))
	abandon(group, "10.0.2.3")
	w.expectOutput(answering(w.scoped("release", "--ledger", backup.Name), "y\n"), 0,
		"and delete TargetLedger", "No target would be left serving", "Deleted")
	w.expectNothingLeft()
	must(t, group.Holds("10.0.2.5:8080"))
}
