//go:build !linux

package proc

import "syscall"

// attributes leaves the child in the parent's process group. There is no parent-death signal
// here, and this way Ctrl-C at least reaches both.
func attributes() *syscall.SysProcAttr { return nil }
