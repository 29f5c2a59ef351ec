package certs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// directoryValidFor is long because the CAs' keys are not kept, so nothing can be renewed.
const directoryValidFor = 10 * 365 * 24 * time.Hour

// WriteDirectory makes two fresh CAs and writes PeerDir, ClientDir, AdminDir and UserDir into dir. The client
// port's certificate is good for loopback and for the hosts. If any of the four exists, nothing is written.
func WriteDirectory(dir string, hosts []string, now time.Time) error {
	peerCA, peerErr := NewCA("quorate-peer-ca", now, directoryValidFor)
	clientCA, clientErr := NewCA("quorate-client-ca", now, directoryValidFor)
	if err := cmp.Or(peerErr, clientErr); err != nil {
		return err
	}
	hosts = slices.Compact(slices.Sorted(slices.Values(append([]string{"localhost", "127.0.0.1", "::1"}, hosts...))))
	peer, peerErr := peerCA.IssuePeer(now, directoryValidFor)
	admin, adminErr := peerCA.IssueAdmin(now, directoryValidFor)
	server, serverErr := clientCA.IssueServer(hosts, now, directoryValidFor)
	user, userErr := clientCA.IssueClient("quorate-user", now, directoryValidFor)
	if err := cmp.Or(peerErr, adminErr, serverErr, userErr); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}

	var made []string
	undo := func(err error) error {
		for _, path := range made {
			err = errors.Join(err, os.RemoveAll(path))
		}
		return err
	}
	for _, identity := range []struct {
		name string
		ca   CA
		pair Pair
	}{{PeerDir, peerCA, peer}, {AdminDir, peerCA, admin}, {ClientDir, clientCA, server}, {UserDir, clientCA, user}} {
		path := filepath.Join(dir, identity.name)
		if err := os.Mkdir(path, 0o755); errors.Is(err, fs.ErrExist) {
			return undo(fmt.Errorf("certificates are never overwritten; choose another directory: %w", err))
		} else if err != nil {
			return undo(err)
		}
		made = append(made, path)
		if err := WriteIdentity(path, identity.ca.Cert, identity.pair); err != nil {
			return undo(err)
		}
	}
	return nil
}

// WriteIdentity writes, or replaces, the three files that Load reads.
func WriteIdentity(dir string, caBundle []byte, pair Pair) error {
	return cmp.Or(
		os.WriteFile(filepath.Join(dir, CAFile), caBundle, 0o644),
		os.WriteFile(filepath.Join(dir, CertFile), pair.Cert, 0o644),
		os.WriteFile(filepath.Join(dir, KeyFile), pair.Key, 0o600),
	)
}
