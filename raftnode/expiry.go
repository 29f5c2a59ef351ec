package raftnode

import (
	"os"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"

	"quorate.dev/quorate/internal/certs"
)

// expiryCollector is the node's and not the operator's, because certificates lapse when the operator is gone.
type expiryCollector struct {
	tlsDir string
}

var expiryDescription = prometheus.NewDesc(
	"raft_certificate_expiry_timestamp_seconds", "When this member's certificate for a port expires.", []string{"port"}, nil)

func (expiryCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- expiryDescription
}

func (c expiryCollector) Collect(metrics chan<- prometheus.Metric) {
	for _, port := range []string{certs.PeerDir, certs.ClientDir} {
		// A program need not have a client port, and a file may be in the middle of its renewal.
		text, _ := os.ReadFile(filepath.Join(c.tlsDir, port, certs.CertFile))
		if chain, err := certs.Parse(text); err == nil {
			metrics <- prometheus.MustNewConstMetric(expiryDescription, prometheus.GaugeValue, float64(chain[0].NotAfter.Unix()), port)
		}
	}
}
