// Package tool finds the programs that tests run, installing them on first use.
package tool

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Root returns the checkout that holds the working directory at the time of the first call.
var Root = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, script)); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New("run this from inside a checkout of Hawser")
		}
		dir = filepath.Dir(dir)
	}
})

const script = "hack/tools.sh"

var found sync.Map

// Find returns the path of a program that hack/tools.sh knows, such as "etcd" or "tofu".
func Find(name string) (string, error) {
	if path, ok := found.Load(name); ok {
		return path.(string), nil
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	cmd := exec.Command(filepath.Join(root, script), name)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", script, name, err)
	}
	path := strings.TrimSpace(string(out))
	found.Store(name, path)
	return path, nil
}
