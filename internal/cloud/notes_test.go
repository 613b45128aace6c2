package cloud

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyNotesInUseAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var notes Notes[string, int]
		*notes.Of("used"), *notes.Of("unused") = 1, 1
		for range 49 {
			time.Sleep(time.Hour)
			notes.Of("used")
		}
		if used, unused := *notes.Of("used"), *notes.Of("unused"); used != 1 || unused != 0 {
			t.Errorf("after two days the used note is %d and the unused one %d, want 1 and 0", used, unused)
		}
	})
}
