package pki

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"quorate.dev/quorate/internal/certs"
)

// Brought are the user's own Secrets for the client port, as cert-manager writes them.
type Brought struct{ ClientCA, Server Named }

// Named is a Secret that the spec names. With no name, there is none.
type Named struct {
	Name   string
	Exists bool
	Data   Data
}

// The node's Secret keeps the last good copy of each under these prefixes. Pods do not mount those keys.
const (
	clientCAPrefix = "brought-client-"
	serverPrefix   = "brought-server-"
)

// maxBrought keeps the copies well within the size of a Secret.
const maxBrought = 128 << 10

// Bring lays the user's Secrets over those that Renew made of the old ones. One that cannot be used is named in the
// error, and its last good copy stays in force, so the result is always to be stored.
func Bring(old, renewed Secrets, brought Brought, now time.Time) (Secrets, error) {
	node, port := renewed.Node, nodePrefix(certs.ClientDir)
	trusted, caErr := lastGood(brought.ClientCA, old.Node, node, clientCAPrefix, now, checkClientCA)
	node[port+certs.CAFile] = slices.Concat(node[port+certs.CAFile], trusted[certs.CAFile])

	server, serverErr := lastGood(brought.Server, old.Node, node, serverPrefix, now, checkServer)
	if server != nil {
		node[port+certs.CertFile], node[port+certs.KeyFile] = server[certs.CertFile], server[certs.KeyFile]
		renewed.Client[certs.CAFile] = slices.Concat(renewed.Client[certs.CAFile], server[certs.CAFile])
	}
	if caErr != nil {
		caErr = fmt.Errorf("tls.clientCASecret: %w", caErr)
	}
	if serverErr != nil {
		serverErr = fmt.Errorf("tls.serverSecret: %w", serverErr)
	}
	return renewed, cmp.Or(caErr, serverErr)
}

// lastGood gives what check makes of the Secret, or else of its copy in old, and keeps a copy of that in renewed.
func lastGood(secret Named, old, renewed Data, prefix string, now time.Time, check func(Data, time.Time) (Data, error)) (Data, error) {
	if secret.Name == "" {
		return nil, nil
	}
	files := []string{certs.CAFile, certs.CertFile, certs.KeyFile}
	good, err := check(secret.Data, now)
	switch {
	case !secret.Exists:
		err = errors.New("it does not exist")
	case len(good[certs.CAFile])+len(good[certs.CertFile])+len(good[certs.KeyFile]) > maxBrought:
		err = fmt.Errorf("it holds more than %d KiB", maxBrought>>10)
	}
	if err != nil {
		err = fmt.Errorf("cannot use Secret %s, so members keep what they had: %w", secret.Name, err)
		copied := Data{}
		for _, file := range files {
			copied[file] = old[prefix+file]
		}
		good, _ = check(copied, now) // with no good copy, the operator's own certificates apply
	}
	for file, content := range good {
		renewed[prefix+file] = content
	}
	return good, err
}

func checkClientCA(data Data, now time.Time) (Data, error) {
	cas, err := certs.Parse(data[certs.CAFile])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", certs.CAFile, err)
	}
	if !slices.ContainsFunc(cas, func(ca *x509.Certificate) bool { return now.Before(ca.NotAfter) }) {
		return nil, fmt.Errorf("every certificate in %s has expired", certs.CAFile)
	}
	return Data{certs.CAFile: encode(cas)}, nil
}

func checkServer(data Data, now time.Time) (Data, error) {
	pair, err := tls.X509KeyPair(data[certs.CertFile], data[certs.KeyFile])
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certs.CertFile, certs.KeyFile, err)
	}
	switch leaf := pair.Leaf; {
	case !now.Before(leaf.NotAfter) || now.Before(leaf.NotBefore):
		return nil, fmt.Errorf("%s is valid only from %s to %s", certs.CertFile, leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
	case len(leaf.ExtKeyUsage) > 0 && !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth) && !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageAny):
		return nil, fmt.Errorf("%s lacks the usage \"server auth\"", certs.CertFile)
	case len(leaf.DNSNames)+len(leaf.IPAddresses) == 0:
		return nil, fmt.Errorf("%s names no host", certs.CertFile)
	}
	good := Data{certs.CertFile: data[certs.CertFile], certs.KeyFile: data[certs.KeyFile]}
	if len(data[certs.CAFile]) > 0 {
		cas, err := certs.Parse(data[certs.CAFile])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", certs.CAFile, err)
		}
		good[certs.CAFile] = encode(cas)
	}
	return good, nil
}

func encode(certificates []*x509.Certificate) []byte {
	var bundle []byte
	for _, certificate := range certificates {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return bundle
}
