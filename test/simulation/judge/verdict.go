package judge

import (
	"fmt"
	"strings"
	"time"
)

// cause is a set of reasons for a target's being where it is.
type cause uint

const (
	wanted cause = 1 << iota
	// The rows of the table.
	ended
	withdrawn
	retired
	replaced
	silent
	unexplained
	// leftBehind and retained targets stay when their binding goes. The first are still ours.
	leftBehind
	retained
	foreign
	drained
	misplaced
	// The remarks say whether a switch may be finished, and whether it may not be.
	switched
	switching

	remarks = switched | switching
)

var causeNames = strings.Fields(`Wanted Ended Withdrawn Retired Replaced Silent Unexplained LeftBehind Retained Foreign
	Drained Misplaced`)

func (c cause) String() string {
	var names []string
	for i, name := range causeNames {
		if c&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "|")
}

// never is a floor that no pool reaches.
const never = 1 << 20

// verdict says when a target may leave, and when it must. Each is a floor: so many others have to serve, unless the
// target itself does not. So 0 means whatever is left. Only never holds a target that does not serve.
type verdict struct {
	may, must int
	causes    cause
	// wait is how long the cause itself lets it stay. slow means that only a read of the pool shows that it must go.
	wait time.Duration
	slow bool
}

func stays(why cause) verdict { return verdict{may: never, must: never, causes: why} }

// none is the start of a series of or or and.
var none verdict

// or is the verdict where either may be the one that Hawser comes to.
func (v verdict) or(other verdict) verdict {
	if v == none || other == none {
		return v.and(other)
	}
	both := v.and(other)
	both.may = min(v.may, other.may)
	return both
}

// and is the verdict where several bindings decide. The most cautious answer wins.
func (v verdict) and(other verdict) verdict {
	return verdict{
		may: max(v.may, other.may), must: max(v.must, other.must), causes: v.causes | other.causes,
		wait: max(v.wait, other.wait), slow: v.slow || other.slow,
	}
}

func (v verdict) String() string {
	when := func(floor int) string {
		if floor == never {
			return "never"
		}
		return fmt.Sprintf("beside %d", floor)
	}
	return fmt.Sprintf("%v; may leave %s, must %s", v.causes, when(v.may), when(v.must))
}
