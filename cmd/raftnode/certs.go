package main

import (
	"time"

	"github.com/spf13/cobra"

	"quorate.dev/quorate/internal/certs"
)

func newCertsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "certs DIR [HOST...]",
		Short: "Make the certificates of a new cluster",
		Long: "Make the certificates of a new cluster, for --tls-dir. Members need peer/ and client/, the admin commands\n" +
			"need admin/, and clients need user/. Clients may use loopback or any HOST to reach a member.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return certs.WriteDirectory(args[0], args[1:], time.Now())
		},
	}
}
