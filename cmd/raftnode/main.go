// Command raftnode runs one member of a key-value store that speaks etcd's v3 API, and administers a cluster of
// any program that is built on package raftnode.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"quorate.dev/quorate/internal/version"
)

func main() {
	if newCommand().Execute() != nil {
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	root := &cobra.Command{
		Use:          "raftnode",
		Short:        "Run and administer a Quorate cluster",
		Version:      version.Version,
		SilenceUsage: true,
	}
	root.AddCommand(newServeCommand(), newCertsCommand(), newBootstrapCommand(), newStatusCommand(),
		newAddCommand(), newVotersCommand(), newRemoveCommand(), newTransferCommand(),
		newBackupCommand(), newRestoreCommand(), newRecoverCommand())
	return root
}
