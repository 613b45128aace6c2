package cli

import (
	"io"
	"strings"
	"testing"
)

func TestAFileWithoutItsFlagIsNotHandedToHAProxy(t *testing.T) {
	for _, args := range [][]string{{"mine.cfg"}, {"mine.cfg", "--", "-dW"}} {
		cmd, dir := newHAProxy(), t.TempDir()
		cmd.SetArgs(append([]string{"before-start", "--dir", dir, "-f", dir + "/absent.cfg"}, args...))
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), "name a file with -f") {
			t.Errorf("%v: it ends with %v", args, err)
		}
	}
}
