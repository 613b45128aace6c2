package app

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// restoreGuard ends the process when etcd was restored from a backup.
//
// Resource versions then go back. The API server accepts a watch from a version in the future and sends it nothing,
// so every cache would freeze without an error. What the engine remembers is from the lost future too, so starting
// afresh is the one cure for all. The guard sits in the transport, where it sees the watches of every cache.
type restoreGuard struct {
	// restored ends when a restore is found. Its cause says so to the operator.
	restored context.Context //nolint:containedctx // it is a signal, and no request's
	found    context.CancelCauseFunc

	mu sync.Mutex
	// unchecked has, for each resource, the highest version that could not be checked when its watch resumed.
	unchecked map[string]seenVersion
	// broken has the watches that lost their connection.
	broken map[watchKey]bool
}

// seenVersion is a resource version that a cache has reached.
type seenVersion struct {
	// list asks for one object of what the cache watches. Hawser may list whatever it may watch.
	list    url.URL
	version uint64
	// misses counts the checks that failed although the API server was working.
	misses int
}

const (
	// checkTimeout is short, since a renewal of the Lease may be waiting.
	checkTimeout = 2 * time.Second
	// maxMisses keeps a resource that cannot be listed from slowing down every request for good.
	maxMisses = 20
)

func newRestoreGuard() *restoreGuard {
	g := &restoreGuard{unchecked: map[string]seenVersion{}, broken: map[watchKey]bool{}}
	g.restored, g.found = context.WithCancelCause(context.Background())
	return g
}

// fence fails once a restore was found.
func (g *restoreGuard) fence() error { return context.Cause(g.restored) }

// compare takes a resource version that was read after another was seen, and returns fence's answer.
func (g *restoreGuard) compare(what string, seen, current uint64) error {
	if current < seen {
		g.found(fmt.Errorf("the resource version of %s went back from %d to %d, so etcd was restored from a backup "+
			"and Hawser's caches are wrong; it stops, and reads the cluster afresh when it is started again",
			what, seen, current))
	}
	return g.fence()
}

// wrap is for rest.Config.Wrap.
func (g *restoreGuard) wrap(next http.RoundTripper) http.RoundTripper {
	return guardedTransport{g, next}
}

type guardedTransport struct {
	*restoreGuard
	next http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the transport underneath, to close its connections.
func (t guardedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// RoundTrip first checks the versions that an outage left unchecked. So the first request that reaches a restored
// cluster finds that out, before anything is written or decided by it.
func (t guardedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	missed := t.checkAgain(r)
	if r.URL.Query().Get("watch") == "true" {
		return t.watch(r)
	}
	// An interrupted OpenTofu run still saves its state, which is the only record of what it built. Secrets
	// are written by an uncached read, and only if they have not changed since.
	if err := t.fence(); err != nil && !strings.Contains(r.URL.Path+"/", "/secrets/") {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	reply, err := t.next.RoundTrip(r)
	if err == nil && reply.StatusCode < http.StatusBadRequest {
		t.countMisses(missed)
	}
	return reply, err
}

// checkAgain returns the resources that still could not be checked.
func (t guardedTransport) checkAgain(r *http.Request) (missed []string) {
	t.mu.Lock()
	unchecked := maps.Clone(t.unchecked)
	t.mu.Unlock()
	if len(unchecked) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), checkTimeout)
	defer cancel()
	for resource, seen := range unchecked {
		checked, err := t.check(ctx, r.Header, seen)
		t.mu.Lock()
		if checked && t.unchecked[resource].version <= seen.version {
			delete(t.unchecked, resource)
		}
		t.mu.Unlock()
		if !checked {
			missed = append(missed, resource)
		}
		if err != nil {
			break // The others would not get through either.
		}
	}
	return missed
}

func (g *restoreGuard) countMisses(resources []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, resource := range resources {
		if seen, ok := g.unchecked[resource]; ok && seen.misses < maxMisses {
			seen.misses++
			g.unchecked[resource] = seen
		} else {
			delete(g.unchecked, resource)
		}
	}
}

var inNamespace = regexp.MustCompile(`/namespaces/[^/]+/`)

// checkLater keeps one version for each resource. Those of two resources may come from two etcds, and do not compare.
func (g *restoreGuard) checkLater(seen seenVersion) {
	resource := inNamespace.ReplaceAllString(seen.list.Path, "/")
	g.mu.Lock()
	defer g.mu.Unlock()
	if seen.version > g.unchecked[resource].version {
		g.unchecked[resource] = seen
	}
}

// check compares a version with that of a consistent list, which is never below one that existed before. It reports
// whether it could. Its error means that there was no reply at all. header has the credentials.
func (t guardedTransport) check(ctx context.Context, header http.Header, seen seenVersion) (checked bool, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, seen.list.String(), nil)
	if err != nil {
		return false, err
	}
	request.Header = header.Clone()
	request.Header.Set("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
	reply, err := t.next.RoundTrip(request)
	if err != nil {
		return false, err
	}
	defer reply.Body.Close()
	var list struct{ Metadata metav1.ListMeta }
	if reply.StatusCode == http.StatusOK {
		_ = json.NewDecoder(reply.Body).Decode(&list) // What cannot be read has no version.
	}
	current := parseVersion(list.Metadata.ResourceVersion)
	if current != 0 {
		_ = t.compare(seen.list.Path, seen.version, current) // The callers ask the fence.
	}
	return current != 0, nil
}

// parseVersion returns 0 for anything but a number.
func parseVersion(resourceVersion string) uint64 {
	version, err := strconv.ParseUint(resourceVersion, 10, 64)
	if err != nil {
		return 0
	}
	return version
}
