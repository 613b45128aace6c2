package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"
	"text/tabwriter"
)

// report is a whole run, as -out stores it.
type report struct {
	Machine  string   `json:"machine"`
	Quick    bool     `json:"quick,omitempty"`
	PeerArgs string   `json:"peerArgs,omitempty"`
	Results  []result `json:"results"`
}

type result struct {
	Scenario   string `json:"scenario"`
	Controller string `json:"controller"`
	measurement
}

func newReport(f flags) report {
	machine := fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	// The model is a nicety, and not every architecture names one.
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if name, model, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "model name" {
			machine += ", " + strings.TrimSpace(model)
			break
		}
	}
	return report{Machine: machine, Quick: f.quick, PeerArgs: f.peerArgs}
}

func (r *report) load(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, r)
}

func (r *report) save(path string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

func (r *report) find(scenario, controller string) measurement {
	for _, res := range r.Results {
		if res.Scenario == scenario && res.Controller == controller {
			return res.measurement
		}
	}
	return measurement{}
}

func (r *report) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%s\n", r.Machine)
	if r.Quick {
		fmt.Fprintln(table, "The scenarios were shrunk by -quick, so the goals do not apply.")
	}
	fmt.Fprintln(table, "\nSCENARIO\tFIGURE\tHAWSER\tPEER\tHAWSER/PEER\tGOAL\t")
	for _, s := range scenarios {
		own, peer := r.find(s.name, hawserName).Values, r.find(s.name, peerName).Values
		for _, row := range s.rows {
			if cells := row.cells(own, peer); cells != nil {
				fmt.Fprintf(table, "%s\t%s\n", s.name, strings.Join(cells, "\t"))
			}
		}
	}
	return table.Flush()
}

// cells returns nil for a figure that neither controller has.
func (r row) cells(own, peer values) []string {
	ownValue, hasOwn := own[r.key]
	peerValue, hasPeer := peer[r.key]
	if !hasOwn && !hasPeer {
		return nil
	}
	ownText, peerText, ratio, verdict := "-", "-", "-", ""
	if hasOwn {
		ownText = r.format(ownValue)
	}
	if hasPeer {
		peerText = r.format(peerValue)
	}
	if hasOwn && peerValue != 0 {
		ratio = fmt.Sprintf("%.2f", ownValue/peerValue)
	}
	if hasOwn && r.goal.limit != nil {
		switch limit, known := r.goal.limit(r.key, own, peer); {
		case !known:
			verdict = "needs the peer"
		case ownValue <= limit:
			verdict = "met"
		default:
			verdict = "MISSED"
		}
	}
	return []string{r.label, ownText, peerText, ratio, r.goal.text, verdict}
}

func (r row) format(v float64) string {
	decimals := 2
	switch {
	case r.unit == "":
		decimals = 0
	case math.Abs(v) >= 10:
		decimals = 1
	}
	return strings.TrimSpace(strconv.FormatFloat(v, 'f', decimals, 64) + " " + r.unit)
}
