// Package pki decides what a cluster's Secrets hold: two separate trusts, and the certificates under them.
// It reads no clock and does no I/O.
package pki

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"quorate.dev/quorate/internal/certs"
)

const (
	day         = 24 * time.Hour
	leafLife    = 365 * day
	caLife      = 10 * leafLife
	peerTrust   = "peer"
	clientTrust = "client"
)

// Data is the content of one Secret. Nil is a Secret that does not exist.
type Data = map[string][]byte

// Secrets are all that a cluster has.
type Secrets struct {
	// PeerCA and ClientCA hold the signing keys.
	PeerCA, ClientCA Data
	// Node is the only one that member pods mount. NodeFiles says where its keys go.
	Node Data
	// Admin opens the admin API, and Client the client port. Each holds ca.crt, tls.crt and tls.key.
	Admin, Client Data
}

// NodeFiles gives each key of the node's Secret, and its path in the TLS directory.
func NodeFiles() map[string]string {
	files := map[string]string{}
	for _, dir := range []string{certs.PeerDir, certs.ClientDir} {
		for _, file := range []string{certs.CAFile, certs.CertFile, certs.KeyFile} {
			files[nodePrefix(dir)+file] = dir + "/" + file
		}
	}
	return files
}

func nodePrefix(dir string) string { return dir + "-" }

// Renew gives what the Secrets should hold now, for a client port that answers to the hosts. What is still good
// is kept byte for byte. Call it at least once a day, and store the CAs first.
func Renew(old Secrets, hosts []string, now time.Time) (Secrets, error) {
	peers, err := renewTrust(peerTrust, old.PeerCA, now)
	if err != nil {
		return Secrets{}, err
	}
	clients, err := renewTrust(clientTrust, old.ClientCA, now)
	if err != nil {
		return Secrets{}, err
	}
	renewed := Secrets{PeerCA: peers.data(), ClientCA: clients.data(), Node: Data{}, Admin: Data{}, Client: Data{}}
	for _, leaf := range []struct {
		trust    trust
		old, new Data
		prefix   string
		hosts    []string
		issue    func() (certs.Pair, error)
	}{
		{peers, old.Node, renewed.Node, nodePrefix(certs.PeerDir), []string{certs.PeerName},
			func() (certs.Pair, error) { return peers.signer.IssuePeer(now, leafLife) }},
		{peers, old.Admin, renewed.Admin, "", nil,
			func() (certs.Pair, error) { return peers.signer.IssueAdmin(now, leafLife) }},
		{clients, old.Node, renewed.Node, nodePrefix(certs.ClientDir), hosts,
			func() (certs.Pair, error) { return clients.signer.IssueServer(hosts, now, leafLife) }},
		{clients, old.Client, renewed.Client, "", nil,
			func() (certs.Pair, error) { return clients.signer.IssueClient("quorate-client", now, leafLife) }},
	} {
		pair := certs.Pair{Cert: leaf.old[leaf.prefix+certs.CertFile], Key: leaf.old[leaf.prefix+certs.KeyFile]}
		if !stillGood(pair, leaf.trust, leaf.hosts, now) {
			if pair, err = leaf.issue(); err != nil {
				return Secrets{}, err
			}
		}
		leaf.new[leaf.prefix+certs.CAFile] = leaf.trust.bundle()
		leaf.new[leaf.prefix+certs.CertFile], leaf.new[leaf.prefix+certs.KeyFile] = pair.Cert, pair.Key
	}
	return renewed, nil
}

func stillGood(pair certs.Pair, trust trust, hosts []string, now time.Time) bool {
	parsed, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return false
	}
	leaf := parsed.Leaf
	names := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	signedBy := func(ca *x509.Certificate) bool { return leaf.CheckSignatureFrom(ca) == nil }
	return !now.Before(leaf.NotBefore) && !due(leaf, now) &&
		slices.Equal(canonical(names), canonical(hosts)) && slices.ContainsFunc(trust.trusted, signedBy)
}

// canonical makes two spellings of the same hosts equal.
func canonical(hosts []string) []string {
	hosts = slices.Clone(hosts)
	for i, host := range hosts {
		if ip, err := netip.ParseAddr(host); err == nil {
			hosts[i] = ip.Unmap().WithZone("").String()
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// due reports whether two thirds of a certificate's life have passed.
func due(certificate *x509.Certificate, now time.Time) bool {
	return certificate.NotAfter.Sub(now) < certificate.NotAfter.Sub(certificate.NotBefore)/3
}

// Fingerprint changes whenever the content does, and does not reveal it.
func Fingerprint(data Data) string {
	sum := sha256.New()
	for _, key := range slices.Sorted(maps.Keys(data)) {
		fmt.Fprintf(sum, "%q %q\n", key, data[key])
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}
