package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/state"
)

// fileVersion is the newest format of the file. Each state and ledger in it has a version of its own.
const fileVersion = 1

// header is the part of a file that every format has.
type header struct {
	Version int `json:"hawserBackup"`
}

type file struct {
	header
	Taken     time.Time                  `json:"taken"`
	Namespace string                     `json:"namespace"`
	States    []state.Copy               `json:"states"`
	Ledgers   []v1beta1.TargetLedgerSpec `json:"ledgers,omitempty"`
}

// Encode returns the backup's file. It holds whatever secrets the states do.
func (b Backup) Encode() ([]byte, error) {
	f := file{header: header{fileVersion}, Taken: b.Taken, Namespace: b.Namespace}
	for _, record := range b.Records {
		copied, err := record.Copy()
		if err != nil {
			return nil, err
		}
		f.States = append(f.States, copied)
	}
	for _, book := range b.Ledgers {
		encoded, err := ledger.Encode(book)
		if err != nil {
			return nil, err
		}
		f.Ledgers = append(f.Ledgers, encoded.Spec)
	}
	data, err := json.MarshalIndent(f, "", "  ")
	return append(data, '\n'), err
}

// Decode reads a file whole or not at all.
func Decode(data []byte) (Backup, error) {
	f, err := parse([]byte(lenient.Trim(lenient.Text(data))))
	if err != nil {
		return Backup{}, err
	}
	b := Backup{Taken: f.Taken, Namespace: f.Namespace}
	for i, copied := range f.States {
		record, err := copied.Open()
		if err != nil {
			return Backup{}, fmt.Errorf("state %d of %d: %w", i+1, len(f.States), err)
		}
		b.Records = append(b.Records, record)
	}
	for _, spec := range f.Ledgers {
		stored := &v1beta1.TargetLedger{Spec: spec}
		stored.Name = "of pool " + spec.Pool.ID // For its errors.
		book := ledger.Decode(stored)
		if book.Err != nil {
			return Backup{}, book.Err
		}
		b.Ledgers = append(b.Ledgers, book)
	}
	return b, nil
}

func parse(text []byte) (f file, _ error) {
	var head header
	err := json.Unmarshal(text, &head)
	switch {
	case len(text) == 0:
		return f, errors.New("it is empty; use another backup")
	case text[0] != '{' || err == nil && head.Version < 1:
		return f, errors.New("it is not a file that `hawser state backup` wrote; if it is encrypted, decrypt it first")
	case head.Version > fileVersion:
		return f, fmt.Errorf("it has format %d and this release reads %d; upgrade Hawser", head.Version, fileVersion)
	}
	if err := json.Unmarshal(text, &f); err != nil {
		return f, fmt.Errorf("it is damaged or cut short (%w); use another backup", err)
	}
	if len(f.States) == 0 || f.Namespace == "" {
		return f, errors.New("it is damaged (it lacks its states or its namespace); use another backup")
	}
	return f, nil
}
