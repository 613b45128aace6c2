package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func addProvisionCommands(_, _ *cobra.Command) {}

func (w *wiring) setupProvisioning(context.Context) error { return nil }
