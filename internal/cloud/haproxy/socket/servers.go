package socket

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// ErrNoBackend means that HAProxy has no backend of that name.
var ErrNoBackend = errors.New("no such backend")

// Server is a line of `show servers state`. Unlike `show stat`, that cannot take a frontend for a backend of its name.
type Server struct {
	Backend, Name string
	// ID is its number in the backend.
	ID int
	// Address is not valid for a server that has none, such as a Unix socket.
	Address netip.AddrPort
	Weight  int
	// Up is what its health checks come to. One that is not checked is up.
	Up bool
	// Maintenance and Drain are what an administrator has set.
	Maintenance, Drain bool
	Checked            bool
	// Failure says how its last health check failed. It is empty if that passed, or if there was none.
	Failure string
	// Line is as HAProxy wrote it, and as a file of server states has it.
	Line string
}

// StateVersion is the first line of `show servers state`. It stands for the order of the columns.
const StateVersion = "1"

// The columns that are read.
const (
	backendColumn, idColumn, nameColumn, addressColumn = 1, 2, 3, 4
	runningColumn, adminColumn, weightColumn           = 5, 6, 7
	checkStatusColumn, checkStateColumn, portColumn    = 10, 13, 18
)

// HAProxy's own numbers for a server's states.
const (
	starting, running = 1, 2
	maintenanceFlags  = 0x01 | 0x02 | 0x20
	drainFlags        = 0x08 | 0x10
	checkEnabled      = 0x04
)

// failures has HAProxy's names for the ways in which a check fails.
var failures = map[int]string{
	4:  "HANA: too many of its requests failed",
	5:  "SOCKERR: HAProxy could not make a socket",
	7:  "L4TOUT: the connection timed out",
	8:  "L4CON: the connection was refused, or there is no route",
	10: "L6TOUT: the TLS handshake timed out",
	11: "L6RSP: the TLS handshake failed",
	12: "L7TOUT: the reply timed out",
	13: "L7RSP: the reply was not what the check expects",
	17: "L7STS: the reply had a status that the check does not accept",
}

// Servers returns those of one backend, or of all for "".
func (s *Session) Servers(ctx context.Context, backend string) ([]Server, error) {
	replies, err := s.Run(ctx, strings.TrimSpace("show servers state "+backend))
	if err != nil {
		return nil, err
	}
	return ParseServers(replies[0])
}

// ParseServers reads a reply to `show servers state`, or a file that has one.
func ParseServers(reply string) ([]Server, error) {
	version, lines, _ := strings.Cut(reply, "\n")
	switch {
	case strings.HasPrefix(version, "Can't find backend"):
		return nil, ErrNoBackend
	case version != StateVersion:
		return nil, fmt.Errorf("HAProxy answers %.200q in place of its servers", version)
	}
	servers := make([]Server, 0, strings.Count(lines, "\n"))
	var fields []string
	for line := range strings.SplitSeq(lines, "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		fields = fields[:0]
		for field := range strings.SplitSeq(line, " ") {
			fields = append(fields, field)
		}
		server, err := parseServer(fields)
		if err != nil {
			return nil, fmt.Errorf("HAProxy lists a server as %.200q: %w", line, err)
		}
		server.Line = line
		servers = append(servers, server)
	}
	return servers, nil
}

func parseServer(fields []string) (Server, error) {
	if len(fields) <= portColumn {
		return Server{}, errors.New("it has too few columns")
	}
	var firstErr error
	number := func(column int) int {
		n, err := strconv.Atoi(fields[column])
		if firstErr == nil {
			firstErr = err
		}
		return n
	}
	state, admin := number(runningColumn), number(adminColumn)
	server := Server{
		Backend: fields[backendColumn], Name: fields[nameColumn], ID: number(idColumn), Weight: number(weightColumn),
		Up:          state == starting || state == running,
		Maintenance: admin&maintenanceFlags != 0, Drain: admin&drainFlags != 0,
		Checked: number(checkStateColumn)&checkEnabled != 0, Failure: failures[number(checkStatusColumn)],
	}
	if address, err := netip.ParseAddr(fields[addressColumn]); err == nil && number(portColumn) > 0 {
		server.Address = netip.AddrPortFrom(address.Unmap(), uint16(number(portColumn)))
	}
	return server, firstErr
}

// State returns the line for a file of server states, beside a configuration that gives the server its present weight.
// HAProxy would not restore a drain if the line said that the server had started with weight 0.
func (s Server) State() string {
	fields := strings.Split(s.Line, " ")
	fields[weightColumn+1] = fields[weightColumn]
	return strings.Join(fields, " ")
}

// InService reports whether the server is up, and nobody has taken it out.
func (s Server) InService() bool { return s.Up && !s.Maintenance && !s.Drain }

// Leaving reports whether Hawser has taken the server out, so that it only finishes its requests.
// The weight tells that from the maintenance that a person sets.
func (s Server) Leaving() bool { return s.Maintenance && s.Weight == 0 }

// Backends returns the names of all.
func (s *Session) Backends(ctx context.Context) ([]string, error) {
	replies, err := s.Run(ctx, "show backend")
	if err != nil {
		return nil, err
	}
	// The first line names the column.
	return strings.Split(replies[0], "\n")[1:], nil
}
