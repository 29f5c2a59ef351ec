package certs

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// The files of one identity, which are also the keys of a Kubernetes TLS Secret.
const (
	CAFile   = "ca.crt"
	CertFile = "tls.crt"
	KeyFile  = "tls.key"
)

// The subdirectories of a TLS directory. Each holds the three files.
const (
	// PeerDir is a node's identity on the peer port.
	PeerDir = "peer"
	// ClientDir is a node's identity on the client port.
	ClientDir = "client"
	// AdminDir is the identity of the admin commands.
	AdminDir = "admin"
	// UserDir is the identity of a client.
	UserDir = "user"
)

// Identity is a certificate with its key, and the CAs that it trusts at the other end.
type Identity struct {
	dir    string // "" if it never changes
	logger *slog.Logger

	mu   sync.Mutex
	good *material
	// problem is the last one logged, so that a bad file is reported once and not at each handshake.
	problem string
}

type material struct {
	ca          []byte
	pair        Pair
	certificate tls.Certificate
	trusted     *x509.CertPool
}

// FromPEM makes an identity that never changes. The bundle may hold several CAs.
func FromPEM(caBundle []byte, pair Pair) (*Identity, error) {
	parsed, err := parseMaterial(caBundle, pair)
	if err != nil {
		return nil, err
	}
	return &Identity{good: parsed}, nil
}

// Load reads the three files of a directory, such as TLSDIR/peer. Each handshake looks at them again, and uses
// the last good set while they are missing or half written. The logger hears of that, and may be nil.
func Load(dir string, logger *slog.Logger) (*Identity, error) {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	identity := &Identity{dir: filepath.Clean(dir), logger: logger}
	if err := identity.reload(); err != nil {
		return nil, fmt.Errorf("loading the certificates in %s: %w", dir, err)
	}
	return identity, nil
}

func parseMaterial(caBundle []byte, pair Pair) (*material, error) {
	authorities, err := Parse(caBundle)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", CAFile, err)
	}
	if _, err := Parse(pair.Cert); err != nil {
		return nil, fmt.Errorf("%s: %w", CertFile, err)
	}
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", KeyFile, err)
	}
	trusted := x509.NewCertPool()
	for _, authority := range authorities {
		trusted.AddCert(authority)
	}
	return &material{ca: caBundle, pair: pair, certificate: certificate, trusted: trusted}, nil
}

// reload compares contents, which costs little beside a handshake. Sizes and times can miss a change.
func (i *Identity) reload() error {
	ca, caErr := os.ReadFile(filepath.Join(i.dir, CAFile))
	cert, certErr := os.ReadFile(filepath.Join(i.dir, CertFile))
	key, keyErr := os.ReadFile(filepath.Join(i.dir, KeyFile))
	if err := cmp.Or(caErr, certErr, keyErr); err != nil {
		return err
	}
	if old := i.good; old != nil && bytes.Equal(ca, old.ca) && bytes.Equal(cert, old.pair.Cert) && bytes.Equal(key, old.pair.Key) {
		return nil
	}
	parsed, err := parseMaterial(ca, Pair{Cert: cert, Key: key})
	if err == nil {
		i.good = parsed
	}
	return err
}

func (i *Identity) current() *material {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.dir == "" {
		return i.good
	}
	if err := i.reload(); err == nil {
		i.problem = ""
	} else if err.Error() != i.problem {
		i.problem = err.Error()
		i.logger.Warn("keeping the last good certificates", "dir", i.dir, "error", err)
	}
	return i.good
}

// PeerServer configures the peer port: TLS 1.3, and a client certificate.
func (i *Identity) PeerServer() *tls.Config { return i.server(tls.VersionTLS13) }

// ClientServer configures the client port: TLS 1.2 or later, and a client certificate.
func (i *Identity) ClientServer() *tls.Config { return i.server(tls.VersionTLS12) }

func (i *Identity) server(minVersion uint16) *tls.Config {
	return &tls.Config{
		MinVersion: minVersion,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			now := i.current()
			return &tls.Config{
				MinVersion:   minVersion,
				Certificates: []tls.Certificate{now.certificate},
				ClientAuth:   tls.RequireAndVerifyClientCert,
				ClientCAs:    now.trusted,
				// Each connection proves itself against the CAs of the moment.
				SessionTicketsDisabled: true,
			}, nil
		},
	}
}

// PeerClient configures a dialer of the peer port: a peer or an admin.
func (i *Identity) PeerClient() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		ServerName: PeerName,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &i.current().certificate, nil
		},
		// RootCAs cannot change once in use, so VerifyConnection does that check in its place.
		InsecureSkipVerify: true,
		VerifyConnection:   i.verifyPeer,
	}
}

func (i *Identity) verifyPeer(state tls.ConnectionState) error {
	return i.verify(state, x509.VerifyOptions{DNSName: PeerName})
}

// VerifyCaller checks the certificate of an accepted connection again: against the present CAs, and the time given.
func (i *Identity) VerifyCaller(state tls.ConnectionState, at time.Time) error {
	return i.verify(state, x509.VerifyOptions{CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
}

func (i *Identity) verify(state tls.ConnectionState, options x509.VerifyOptions) error {
	if len(state.PeerCertificates) == 0 {
		return errors.New("the other end sent no certificate")
	}
	options.Roots, options.Intermediates = i.current().trusted, x509.NewCertPool()
	for _, intermediate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := state.PeerCertificates[0].Verify(options)
	return err
}

// UserClient configures a dialer of the client port, with the files as they are now. It verifies the name dialed.
func (i *Identity) UserClient() *tls.Config {
	now := i.current()
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: now.trusted, Certificates: []tls.Certificate{now.certificate}}
}
