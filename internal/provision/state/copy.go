package state

import (
	"cmp"
	"fmt"
)

// KeptBy is the one cluster that may act on the load balancer.
func (r *Record) KeptBy() string { return cmp.Or(r.Keeper, r.Cluster) }

// Copy is a record outside its Secret, as in a backup.
type Copy struct {
	Version int `json:"version"`
	// Record is compressed as in the Secret, so that gzip's sum shows any damage.
	Record []byte `json:"record"`
}

// Copy is the reverse of Copy.Open.
func (r *Record) Copy() (Copy, error) {
	data, err := r.encode()
	return Copy{Version: Version, Record: data}, err
}

// Open returns a record that is not stored yet.
func (c Copy) Open() (*Record, error) {
	if c.Version > Version {
		return nil, fmt.Errorf("it has format %d and this release reads %d; upgrade Hawser", c.Version, Version)
	}
	record, err := decode(c.Record)
	if err != nil {
		return nil, fmt.Errorf("it is damaged (%w); use another backup", err)
	}
	return record, nil
}
