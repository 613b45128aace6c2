package main

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// isolate has a command start in a network of its own, in which pods can have their addresses.
func isolate(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGTERM}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	return nil
}

// setUpNetwork brings loopback up, and makes all of 10.0.0.0/16 local. It is only for an isolated process.
func setUpNetwork() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, loopbackErr := unix.NewIfreq("lo")
	alias, aliasErr := unix.NewIfreq("lo:pods")
	if err := errors.Join(loopbackErr, aliasErr); err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	return errors.Join(
		unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback),
		alias.SetInet4Addr(net.IP{10, 0, 0, 1}), unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias),
		alias.SetInet4Addr(net.IP{255, 255, 0, 0}), unix.IoctlIfreq(socket, unix.SIOCSIFNETMASK, alias),
	)
}
