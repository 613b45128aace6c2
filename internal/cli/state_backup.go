package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"hawser.dev/hawser/internal/plural"
)

func newStateBackup() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the state of every load balancer to a file",
		Long: "Write the state of every load balancer, and the ledgers of its pools, to a new file that only you can read.\n" +
			"The file can hold secrets. With - as FILE it goes to standard output.",
		Args: cobra.ExactArgs(1),
	}
	s := newStateSession(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return s.backUp(cmd, args[0]) }
	return cmd
}

func (s *session) backUp(cmd *cobra.Command, path string) error {
	ctx := cmd.Context()
	installation, err := s.connect()
	if err != nil {
		return err
	}
	home, _, err := s.findHawser(ctx, installation.Client)
	if err != nil {
		return err
	}
	stores, err := storesIn(ctx, installation, home)
	if err != nil {
		return err
	}
	taken, leftOut, err := stores.Take(ctx)
	if err != nil {
		return err
	}
	if len(taken.Records) == 0 {
		return errors.Join(append(leftOut, fmt.Errorf("namespace %s has no state to back up, so no file was written; "+
			"if Hawser runs in another, pass --hawser-namespace", home))...)
	}
	data, err := taken.Encode()
	if err != nil {
		return err
	}
	if path == standardStream {
		_, err = cmd.OutOrStdout().Write(data)
	} else {
		err = writePrivate(path, data)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Backed up %s from namespace %s. Keep the file as you would a Secret.\n",
		plural.Count(len(taken.Records), "load balancer"), home)
	if len(leftOut) > 0 {
		return fmt.Errorf("the backup is incomplete, so keep an earlier one too:\n%w", errors.Join(leftOut...))
	}
	return nil
}

// writePrivate replaces no file, since an earlier backup may have the only good copy of a state.
func writePrivate(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and a backup replaces no file; choose another name", path)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
