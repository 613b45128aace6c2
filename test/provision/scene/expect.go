package scene

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
)

// Published returns the address in an Ingress's status now.
func (s *Scene) Published(name string) string {
	s.Helper()
	for _, entry := range s.Get(name).Status.LoadBalancer.Ingress {
		return cmp.Or(entry.IP, entry.Hostname)
	}
	return ""
}

// Address waits for an Ingress to have an address other than the given ones.
func (s *Scene) Address(name string, not ...string) (address string) {
	s.Helper()
	s.Eventually(func() error {
		address = s.Published(name)
		if address == "" || slices.Contains(not, address) {
			return fmt.Errorf("Ingress %s has the address %q", name, address)
		}
		return nil
	})
	return address
}

// Events returns the namespace's events.
func (s *Scene) Events() []corev1.Event {
	s.Helper()
	var list corev1.EventList
	s.Must(s.Cluster.Client.List(s.Context(), &list, client.InNamespace(s.Namespace)))
	return list.Items
}

// Event waits for an event on an Ingress or a Gateway, and returns its message.
func (s *Scene) Event(name, reason, text string) (message string) {
	s.Helper()
	s.Eventually(func() error {
		var seen []string
		for _, e := range s.Events() {
			message = e.Message
			if e.InvolvedObject.Name == name && e.Reason == reason && strings.Contains(message, text) {
				return nil
			}
			seen = append(seen, e.InvolvedObject.Name+" "+e.Reason+": "+e.Message)
		}
		return fmt.Errorf("Ingress %s has no %s event with %q; there are:\n%s", name, reason, text,
			strings.Join(seen, "\n"))
	})
	return message
}

// Runs counts the present process's runs of one operation.
func (s *Scene) Runs(operation string) int {
	s.Helper()
	metrics, err := s.Hawser.Metrics(s.Context())
	s.Must(err)
	count, _ := metrics.Sum("hawser_tofu_runs_total", "operation="+operation)
	return int(count)
}

// Logged waits until the present process's log has the text so many times.
func (s *Scene) Logged(text string, times int) {
	s.Helper()
	s.Eventually(func() error {
		if n := strings.Count(s.Hawser.Log(), text); n < times {
			return fmt.Errorf("the log has %q %d times, not %d", text, n, times)
		}
		return nil
	})
}

// Delete deletes an Ingress, and does not wait.
func (s *Scene) Delete(name string) {
	s.Helper()
	s.Must(s.Cluster.Client.Delete(s.Context(), s.Get(name)))
}

// Gone waits until an Ingress no longer exists.
func (s *Scene) Gone(name string) {
	s.Helper()
	s.Eventually(func() error {
		if err := s.Cluster.Client.Get(s.Context(), s.key(name), &networkingv1.Ingress{}); !apierrors.IsNotFound(err) {
			return cmp.Or(err, fmt.Errorf("Ingress %s still exists", name))
		}
		return nil
	})
}

// States returns the state Secrets.
func (s *Scene) States() []corev1.Secret {
	s.Helper()
	var list corev1.SecretList
	s.Must(
		s.Cluster.Client.List(s.Context(), &list, client.InNamespace(s.Home),
			client.HasLabels{annotation.LoadBalancer}),
	)
	return list.Items
}

// Clean waits until no state, binding or ledger is left.
func (s *Scene) Clean() {
	s.Helper()
	s.Eventually(func() error {
		var bindings v1beta1.TargetBindingList
		var ledgers v1beta1.TargetLedgerList
		s.Must(s.Cluster.Client.List(s.Context(), &bindings, client.InNamespace(s.Namespace)))
		s.Must(s.Cluster.Client.List(s.Context(), &ledgers, client.InNamespace(s.Home)))
		if states := len(s.States()); states+len(bindings.Items)+len(ledgers.Items) > 0 {
			return fmt.Errorf("left over: %d states, %d bindings, %d ledgers", states, len(bindings.Items),
				len(ledgers.Items))
		}
		return nil
	})
}

// Hides fails the test if a secret, or a line of one, is in a log, an event or a file that Hawser left.
func (s *Scene) Hides(secrets ...string) {
	s.Helper()
	places := map[string]string{"the events": fmt.Sprint(s.Events())}
	for _, process := range s.logs {
		places["the log"] += process.Log()
	}
	s.Must(filepath.WalkDir(s.Temp, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			places[path] = string(data)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	for place, text := range places {
		for line := range strings.Lines(strings.Join(secrets, "\n")) {
			line = strings.TrimSpace(line)
			if len(line) > 8 && strings.Contains(text, line) {
				s.Errorf("%s has the secret %q", place, line)
			}
		}
	}
}

// Equal describes a difference as an error, for Eventually and Must.
func Equal(what string, got, want any) error {
	if fmt.Sprint(got) != fmt.Sprint(want) {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}
