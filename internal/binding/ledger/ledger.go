// Package ledger stores each pool's plan.Record. No cloud can say which targets this cluster registered.
package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// FormatVersion is the format that this release writes, and the newest that it reads.
// migrate.go fills in what the older ones lack.
const FormatVersion = 3

// Reasons for which a ledger is not acted on.
const (
	ReasonUnreadable = "LedgerUnreadable"
	ReasonForeign    = "ForeignLedger"
)

const (
	poolLabel = "hawser.dev/pool"
	// packAbove keeps everyday ledgers readable, and large ones under etcd's limit.
	packAbove   = 250
	maxUnpacked = 64 << 20
)

// The values of a foreign target's eviction.
const (
	evictionBegun = "Begun"
	evictionDone  = "Done"
)

// Contents is a ledger, decoded.
type Contents struct {
	// Name and Version identify the stored object. Version is empty for one that is not stored yet.
	Name, Version string
	Cluster       types.UID
	Pool          cloud.PoolID
	Info          cloud.Info
	plan.Record
	// Err is set for a ledger that cannot be read. It must not be overwritten.
	Err *problem.Error
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Name returns the name of a cluster's ledger for a pool. The cluster is part of
// it, so that a ledger from another cluster's backup is never in the way.
func Name(cluster types.UID, pool cloud.PoolID) string {
	hint := pool.ID
	if parts := strings.Split(hint, "/"); len(parts) > 1 {
		hint = parts[1]
	}
	hint = notInName.ReplaceAllString(strings.ToLower(string(pool.Cloud)+"-"+hint), "-")
	return strings.Trim(hint[:min(len(hint), 44)], "-") + "-" + hash(string(cluster), string(pool.Cloud), pool.ID)
}

func hash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}
