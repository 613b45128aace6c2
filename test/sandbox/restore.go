package sandbox

import (
	"context"
	"errors"
	"os"
	"syscall"
)

// BackUpEtcd copies etcd's data, for RestoreEtcd. A cluster has one backup.
func (c *Cluster) BackUpEtcd() error {
	// A copy of a paused etcd is what a crash would leave, which etcd can start from.
	if err := c.etcd.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	err := os.CopyFS(c.path("etcd-backup"), os.DirFS(c.path("etcd")))
	return errors.Join(err, c.etcd.Signal(syscall.SIGCONT))
}

// RestoreEtcd kills the API server and etcd, and starts both again from the backup. Resource versions go back.
func (c *Cluster) RestoreEtcd(ctx context.Context) error {
	c.StopAPIServer()
	c.etcd.Kill()
	if err := os.RemoveAll(c.path("etcd")); err != nil {
		return err
	}
	if err := os.Rename(c.path("etcd-backup"), c.path("etcd")); err != nil {
		return err
	}
	if err := c.runEtcd(ctx); err != nil {
		return err
	}
	return c.StartAPIServer(ctx)
}
