package main

import (
	"context"
	"errors"
	"fmt"
)

// verdict is what became of an assumption.
type verdict string

const (
	holds       verdict = "holds"
	doesNotHold verdict = "DOES NOT HOLD"
	notTried    verdict = "not tried"
	// unknown means that a call failed for another reason, such as a missing right.
	unknown verdict = "UNKNOWN"
)

// finding is a verdict with what was seen, or why nothing was.
type finding struct {
	verdict verdict
	detail  string
}

func found(v verdict, format string, args ...any) finding {
	return finding{v, fmt.Sprintf(format, args...)}
}

// failed is the finding for an error that says nothing about the assumption.
func failed(err error) finding { return found(unknown, "%v", err) }

// tryAssumptions prints a finding for each assumption. Each that is tried has a new group to itself.
func (a *account) tryAssumptions(ctx context.Context) (err error) {
	groups := make([]string, len(assumptions))
	for i := range groups {
		if groups[i], err = a.newTargetGroup(ctx); err != nil {
			return err
		}
	}
	if err := a.settle(ctx); err != nil {
		return err
	}
	fmt.Println("\nAssumptions about AWS:")
	for i, assumed := range assumptions {
		f := assumed.try(group{a, groups[i]}, ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		f.print(assumed.claim)
		if f.verdict == doesNotHold || f.verdict == unknown {
			err = errors.New("not every assumption that was tried holds")
		}
	}
	for _, assumed := range outOfReach {
		finding{notTried, assumed.why}.print(assumed.claim)
	}
	return err
}

func (f finding) print(claim string) {
	fmt.Printf("%-14s %s\n", f.verdict, claim)
	if f.detail != "" {
		fmt.Printf("%-14s   %s\n", "", f.detail)
	}
}
