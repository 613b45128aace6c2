package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"hawser.dev/hawser/internal/cloud/haproxy/host"
)

func newHAProxy() *cobra.Command {
	var h host.Host
	cmd := &cobra.Command{
		Use:   "haproxy",
		Short: "Keep an HAProxy's servers through reloads and restarts, on its own machine",
		Long: "HAProxy forgets the servers that Hawser adds. These commands, run from its systemd unit, write a copy of your\n" +
			"configuration that has them: haproxy.cfg in --dir. Start HAProxy from that, and go on editing your own file.",
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			h.Warn = func(message string) { warn(cmd, []string{message}) }
			h.Dir, err = filepath.Abs(h.Dir)
			return err
		},
	}
	cmd.PersistentFlags().
		StringVar(&h.Dir, "dir", "/var/lib/hawser-haproxy", "The `folder` for the saved servers and the copy")

	start := newHAProxyMerge(
		&h,
		"before-start",
		"Write the copy with the servers that were saved last",
		host.Host.BeforeStart,
	)
	reload := newHAProxyMerge(
		&h,
		"before-reload",
		"Write the copy with the servers that HAProxy has now",
		host.Host.BeforeReload,
	)
	save := newHAProxySave(&h)
	for _, asks := range []*cobra.Command{reload, save} {
		asks.Flags().StringVar(&h.Socket, "socket", "/run/haproxy/admin.sock", "The `path` of HAProxy's stats socket")
	}
	cmd.AddCommand(start, reload, save)
	return cmd
}

func newHAProxyMerge(h *host.Host, name, short string, run func(host.Host, context.Context) error) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name + " [-- HAPROXY'S OPTIONS]",
		Short: short,
		Long:  short + ". It replaces the old copy only if `haproxy -c` passes it.",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf(
					"%q is not expected here; name a file with -f, and HAProxy's options after --",
					args[0],
				)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			h.Args = args
			return run(*h, cmd.Context())
		},
	}
	cmd.Flags().StringArrayVarP(&h.Configs, "file", "f", []string{"/etc/haproxy/haproxy.cfg"},
		"Your configuration: a `path` to a file or a folder, which may be repeated as for haproxy")
	cmd.Flags().StringVar(&h.Program, "program", "haproxy", "The `path` of HAProxy itself")
	return cmd
}

func newHAProxySave(h *host.Host) *cobra.Command {
	var every time.Duration
	cmd := &cobra.Command{
		Use:   "save",
		Short: "Save the servers that HAProxy has now, for its next start",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if every <= 0 {
				return h.Save(cmd.Context())
			}
			keepSaving(cmd.Context(), *h, every)
			return nil
		},
	}
	cmd.Flags().DurationVar(&every, "every", 0, "Go on saving at this interval, so that a crash loses little")
	return cmd
}

// keepSaving outlasts HAProxy's restarts, and says each fault once.
func keepSaving(ctx context.Context, h host.Host, every time.Duration) {
	var said string
	for {
		err := h.Save(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != said {
			h.Warn(err.Error())
		}
		said = fmt.Sprint(err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(every):
		}
	}
}
