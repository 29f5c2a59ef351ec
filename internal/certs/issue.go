// Package certs issues and loads a cluster's certificates.
//
// A cluster has two trusts, each with its own CA. The peer trust guards the peer port, and each of its
// certificates has a Role. The client trust guards the client port, and admits whatever its CA signed.
package certs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"time"
)

// PeerName is the DNS name in every peer certificate. Dialers verify it whatever address they dial, because
// addresses change; ids are checked above TLS.
const PeerName = "quorate-peer"

// Backdate is how long before its issue a certificate is valid, for clocks that run behind.
const Backdate = time.Hour

// Pair is a certificate and its private key, as PEM.
type Pair struct {
	Cert, Key []byte
}

// CA signs certificates. Store its Pair, and convert that back to use it again.
type CA Pair

// NewCA makes a self-signed CA.
func NewCA(name string, now time.Time, validFor time.Duration) (CA, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: now.Add(-Backdate), NotAfter: now.Add(validFor),
		KeyUsage: x509.KeyUsageCertSign,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	pair, err := sign(template, nil)
	return CA(pair), err
}

// IssuePeer makes a node's certificate for both ends of the peer port.
func (ca CA) IssuePeer(now time.Time, validFor time.Duration) (Pair, error) {
	return ca.issue(now, validFor, &x509.Certificate{
		Subject:     pkix.Name{CommonName: PeerName, Organization: []string{string(RolePeer)}},
		DNSNames:    []string{PeerName},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// IssueAdmin makes a certificate that opens the admin API. Use the CA of the peer trust.
func (ca CA) IssueAdmin(now time.Time, validFor time.Duration) (Pair, error) {
	return ca.issue(now, validFor, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "quorate-admin", Organization: []string{string(RoleAdmin)}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// IssueServer makes the client port's certificate, for DNS names and IP addresses.
func (ca CA) IssueServer(hosts []string, now time.Time, validFor time.Duration) (Pair, error) {
	if len(hosts) == 0 {
		return Pair{}, errors.New("a server certificate needs a name or an address")
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "quorate-server"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip, err := netip.ParseAddr(host); err == nil {
			template.IPAddresses = append(template.IPAddresses, ip.AsSlice())
			continue
		}
		if !dnsName.MatchString(host) {
			return Pair{}, fmt.Errorf("%q is neither a DNS name nor an IP address", host)
		}
		template.DNSNames = append(template.DNSNames, host)
	}
	return ca.issue(now, validFor, template)
}

var dnsName = regexp.MustCompile(`^(\*\.)?[\w-]+(\.[\w-]+)*$`)

// IssueClient makes a certificate that opens the client port.
func (ca CA) IssueClient(name string, now time.Time, validFor time.Duration) (Pair, error) {
	return ca.issue(now, validFor, &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// issue signs a leaf. It ends no later than its CA, so that its own dates say when it stops working.
func (ca CA) issue(now time.Time, validFor time.Duration, template *x509.Certificate) (Pair, error) {
	signer, err := tls.X509KeyPair(ca.Cert, ca.Key)
	if err != nil {
		return Pair{}, fmt.Errorf("reading the CA: %w", err)
	}
	switch {
	case !signer.Leaf.IsCA:
		return Pair{}, fmt.Errorf("certificate %q is not a CA", signer.Leaf.Subject.CommonName)
	case !now.Before(signer.Leaf.NotAfter):
		return Pair{}, fmt.Errorf("the CA expired at %s", signer.Leaf.NotAfter.Format(time.RFC3339))
	}
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.BasicConstraintsValid = true
	template.NotBefore = now.Add(-Backdate)
	template.NotAfter = now.Add(min(validFor, signer.Leaf.NotAfter.Sub(now)))
	return sign(template, &signer)
}

// sign makes a key and certifies it. With no signer, the key signs for itself.
func sign(template *x509.Certificate, signer *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return Pair{}, fmt.Errorf("signing %q: %w", template.Subject.CommonName, err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}, nil
}

// Parse reads every certificate of a PEM file, of which there is at least one. A file that is cut short within
// a certificate is an error.
func Parse(text []byte) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	blocks := 0
	block, rest := pem.Decode(text)
	for ; block != nil; block, rest = pem.Decode(rest) {
		blocks++
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, certificate)
	}
	switch {
	case bytes.Count(text, []byte("-----BEGIN")) != blocks || bytes.HasPrefix(bytes.TrimSpace(rest), []byte("-")):
		return nil, errors.New("a PEM block is damaged or cut short")
	case len(certificates) == 0:
		return nil, errors.New("it holds no PEM certificate")
	}
	return certificates, nil
}
