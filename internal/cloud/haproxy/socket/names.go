package socket

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
)

// This file has what Hawser writes into an HAProxy to find it again: the names and numbers of servers, and two kinds of variable.
// Later releases meet these in running processes and in saved files, so none of them may change.

// Owner stands for one cluster.
type Owner string

const serverPrefix = "hawser_"

func shortHash(text string, bytes int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:bytes])
}

// OwnerFor returns the Owner of the cluster with this ID.
func OwnerFor(cluster string) Owner { return Owner(shortHash(cluster, 4)) }

// ServerName has no text from Kubernetes in it, only a parsed address.
func (o Owner) ServerName(address netip.AddrPort) string {
	return fmt.Sprintf("%s%s_%s_%d", serverPrefix, o, address.Addr().WithZone(""), address.Port())
}

// The numbers that Hawser gives its servers are above those that people give theirs. A hash ring has room for no more.
const firstID, endOfIDs = 100_000, 1 << 20

// ServerID returns a number for a server that no other has taken. A consistent hash goes by that number, so it follows
// from the name: HAProxy's own choice would differ from node to node, and change with each reload.
func ServerID(name string, taken map[int]bool) int {
	sum := sha256.Sum256([]byte(name))
	for n := int(binary.BigEndian.Uint32(sum[:]) >> 1); ; n++ {
		if id := firstID + n%(endOfIDs-firstID); !taken[id] {
			return id
		}
	}
}

// ChosenID returns the server's number if it is one of ServerID's, and otherwise 0.
func (s Server) ChosenID() int {
	if s.ID < firstID {
		return 0
	}
	return s.ID
}

// Owner returns the cluster that added the server, or "" if Hawser did not.
func (s Server) Owner() Owner {
	rest, ours := strings.CutPrefix(s.Name, serverPrefix)
	owner, _, named := strings.Cut(rest, "_")
	if !ours || !named || len(owner) != 8 || !s.Address.IsValid() {
		return ""
	}
	return Owner(owner)
}

// SetUpVariable exists in a process whose configuration has the saved servers.
const SetUpVariable = "proc.hawser_set_up"

// OptionsVariable holds the options of an owner's servers in a backend, which HAProxy does not list.
func (o Owner) OptionsVariable(backend string) string {
	return "proc.hawser_" + string(o) + "_" + shortHash(backend, 8)
}

// Assignment is the end of `set var` on the socket, and of `set-var` in a configuration file.
func Assignment(variable, value string) string {
	return variable + " str(" + hex.EncodeToString([]byte(value)) + ")"
}

// Variables reads what Assignment wrote. One that is not set is empty.
func (s *Session) Variables(ctx context.Context, names ...string) ([]string, error) {
	commands := make([]string, len(names))
	for i, name := range names {
		commands[i] = "get var " + name
	}
	values, err := s.Run(ctx, commands...)
	for i, reply := range values {
		_, digits, _ := strings.Cut(reply, "value=<")
		value, _ := hex.DecodeString(strings.TrimSuffix(digits, ">")) // What Hawser did not write is no value.
		values[i] = string(value)
	}
	return values, err
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_.:-]+$`)

// IsName reports whether HAProxy takes text as the name of a backend or a server. Such text is safe in a command.
func IsName(text string) bool { return plainName.MatchString(text) }

var plainWords = regexp.MustCompile(`^[A-Za-z0-9 _.:,/@=+()*!-]*$`)

// IsOptions reports whether text can follow a server's address, in a command and in a file, and do nothing more.
func IsOptions(text string) bool { return plainWords.MatchString(text) }
