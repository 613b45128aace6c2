package cli

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/modules"
)

func newModule() *cobra.Command {
	module := &cobra.Command{Use: "module", Short: "Work with the built-in OpenTofu modules"}
	module.AddCommand(&cobra.Command{
		Use:       "export openstack|aws|aws-nlb [FOLDER]",
		Short:     "Write out a built-in module, to start a template from",
		Long:      "Write a built-in module's files into a folder. Without a folder, print it as a ConfigMap.",
		Args:      cobra.RangeArgs(1, 2),
		ValidArgs: []string{config.ModuleOpenStack, config.ModuleAWS, config.ModuleNLB},
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := modules.Files(args[0])
			if err != nil {
				return err
			}
			if len(args) == 2 {
				return writeFiles(cmd, args[1], files)
			}
			manifest, err := yaml.Marshal(corev1.ConfigMap{
				TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
				ObjectMeta: metav1.ObjectMeta{Name: args[0]}, Data: files,
			})
			if err == nil {
				_, err = cmd.OutOrStdout().Write(manifest)
			}
			return err
		},
	})
	return module
}

// writeFiles writes none if any exists, since that may be someone's edited copy.
func writeFiles(cmd *cobra.Command, folder string, files map[string]string) error {
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		if _, err := os.Lstat(filepath.Join(folder, name)); err == nil {
			return fmt.Errorf("%s exists, so nothing was written; name another folder", filepath.Join(folder, name))
		}
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(files[name]), 0o644); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), filepath.Join(folder, name))
	}
	return nil
}
