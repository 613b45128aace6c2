//go:build !linux

package main

import (
	"errors"
	"os/exec"
)

var errNotLinux = errors.New("only Linux has them")

func isolate(*exec.Cmd) error { return errNotLinux }

func setUpNetwork() error { return errNotLinux }
