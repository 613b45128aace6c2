package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCommandsRefuseAnEmptyConfigurationFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBECONFIG", os.DevNull)
	for _, args := range [][]string{{"run"}, {"render", "-"}} {
		_, err := executeWith("", append(args, "--config="+path)...)
		if err == nil || !strings.Contains(err.Error(), path+": the file is empty") {
			t.Errorf("hawser %s: got %v", args[0], err)
		}
	}
}
