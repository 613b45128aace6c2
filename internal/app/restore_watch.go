package app

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
)

// watchKey tells the watch of one cache from those of the others.
type watchKey struct{ path, labels, fields, accept string }

// watch checks the version that a watch resumes from.
//
// By then the versions of a restored cluster may have caught up, and nothing shows the restore. So a watch that lost
// its connection does not resume at all: it is told that its version has expired, and its cache lists again.
func (t guardedTransport) watch(r *http.Request) (*http.Response, error) {
	query := r.URL.Query()
	key := watchKey{r.URL.Path, query.Get("labelSelector"), query.Get("fieldSelector"), r.Header.Get("Accept")}
	seen := seenVersion{list: listOfOne(*r.URL, key.fields), version: parseVersion(query.Get("resourceVersion"))}
	if seen.version != 0 {
		ctx, cancel := context.WithTimeout(r.Context(), checkTimeout)
		defer cancel()
		checked, err := t.check(ctx, r.Header, seen)
		if !checked {
			t.checkLater(seen)
		}
		if err != nil && ctx.Err() == nil {
			// Listing again can wait until there is someone to ask.
			t.setBroken(key, true)
			return nil, err
		}
	}
	if err := t.fence(); err != nil {
		return nil, err
	}
	resumes := seen.version != 0 && query.Get("sendInitialEvents") != "true"
	if wasBroken := t.setBroken(key, false); wasBroken && resumes {
		return expired(r), nil
	}

	reply, err := t.next.RoundTrip(r)
	lost := func() {
		if r.Context().Err() == nil {
			t.setBroken(key, true)
		}
	}
	// A proxy answers with 502 and above for an API server that is away.
	if err != nil || reply.StatusCode >= http.StatusBadGateway {
		lost()
		return reply, err
	}
	reply.Body = &watchBody{ReadCloser: reply.Body, lost: lost}
	return reply, nil
}

func (g *restoreGuard) setBroken(key watchKey, broken bool) (was bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	was = g.broken[key]
	delete(g.broken, key)
	if broken {
		g.broken[key] = true
	}
	return was
}

// listOfOne turns the address of a watch into that of the cheapest list. Selectors would make the API server search,
// but a permission can be limited to one name.
func listOfOne(address url.URL, fields string) url.URL {
	query := url.Values{"limit": {"1"}}
	if strings.HasPrefix(fields, "metadata.name=") {
		query.Set("fieldSelector", fields)
	}
	address.RawQuery = query.Encode()
	return address
}

// expired is what the API server sends to a watch from a version that is too old. Every client then lists again.
func expired(r *http.Request) *http.Response {
	const event = `{"type": "ERROR", "object": {"kind": "Status", "apiVersion": "v1", "status": "Failure",
		"reason": "Expired", "code": 410, "message": "the watch lost its connection, and may have missed changes"}}`
	return &http.Response{
		Request: r, StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(event)), ContentLength: -1,
	}
}

// watchBody calls lost if neither the API server nor the client ended the watch.
type watchBody struct {
	io.ReadCloser
	lost   func()
	closed atomic.Bool
}

func (b *watchBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && !b.closed.Load() {
		b.lost()
	}
	return n, err
}

func (b *watchBody) Close() error {
	b.closed.Store(true)
	return b.ReadCloser.Close()
}
