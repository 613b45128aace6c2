package proc

import "syscall"

// attributes makes the kernel kill the child when the parent dies. Its own process group keeps
// Ctrl-C from reaching it, so that the parent can stop things in order.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
