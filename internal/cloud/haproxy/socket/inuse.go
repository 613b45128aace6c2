package socket

import (
	"context"
	"errors"
	"strings"
)

// ServersInUse returns, each as backend/name, the servers that a request or a connection refers to.
// HAProxy's counters leave out a request between two tries, and an idle connection that one client has to itself.
func (s *Session) ServersInUse(ctx context.Context) (map[string]bool, error) {
	// A request that ends between the two lists leaves its connection in the second.
	replies, err := s.Run(ctx, "show sess", "show fd")
	if err != nil {
		return nil, err
	}
	streams, connections := replies[0], replies[1]
	// This session is itself in both lists.
	if !strings.Contains(streams, " srv=") || !strings.Contains(connections, " owner=") {
		return nil, errors.New("it does not list its requests and connections; give its socket `level admin`")
	}
	inUse := map[string]bool{}
	for line := range strings.Lines(streams) {
		inUse[valueIn(line, " be=")+"/"+valueIn(line, " srv=")] = true
	}
	for line := range strings.Lines(connections) {
		inUse[valueIn(line, " sv=")] = true
	}
	return inUse, nil
}

func valueIn(line, key string) string {
	_, rest, _ := strings.Cut(line, key)
	value, _, _ := strings.Cut(rest, " ")
	return strings.TrimSpace(value)
}
