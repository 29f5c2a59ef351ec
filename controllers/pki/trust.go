package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"quorate.dev/quorate/internal/certs"
)

// overlap is how long a new CA is trusted before it signs. It is longer than any certificate lives, so whoever
// copies ca.crt along with a certificate trusts the new CA in time.
const overlap = leafLife + 30*day

// The keys under which a CA's successor waits.
const (
	nextCertKey = "next.crt"
	nextKeyKey  = "next.key"
)

// trust is one CA's Secret.
type trust struct {
	signer certs.CA
	// next is the signer's successor, if it has one yet.
	next certs.CA
	// trusted are the signer, its successor, and its predecessor until that expires.
	trusted []*x509.Certificate
}

// renewTrust moves a CA through its life: a successor is trusted, later it signs, and at last the old CA expires.
// A damaged CA is an error and is not replaced, which would lock out everyone who holds one of its certificates.
func renewTrust(name string, old Data, now time.Time) (trust, error) {
	t, err := parseTrust(old)
	if err == nil {
		err = t.renew("quorate-"+name+"-ca", now)
	}
	if err != nil {
		return trust{}, fmt.Errorf("the %s CA: %w", name, err)
	}
	return t, nil
}

func parseTrust(data Data) (t trust, err error) {
	if data == nil {
		return trust{}, nil
	}
	t.signer = certs.CA{Cert: data[certs.CertFile], Key: data[certs.KeyFile]}
	t.next = certs.CA{Cert: data[nextCertKey], Key: data[nextKeyKey]}
	if t.trusted, err = certs.Parse(data[certs.CAFile]); err != nil {
		return trust{}, fmt.Errorf("%s: %w", certs.CAFile, err)
	}
	_, err = certificateOf(t.signer)
	return t, err
}

func (t *trust) renew(name string, now time.Time) error {
	t.trusted = slices.DeleteFunc(t.trusted, func(ca *x509.Certificate) bool { return !now.Before(ca.NotAfter) })
	for {
		if t.signer.Cert == nil {
			var err error
			if t.signer, err = certs.NewCA(name, now, caLife); err != nil {
				return err
			}
		}
		signer, err := t.admit(t.signer, now)
		if err != nil {
			return err
		}
		if now.Before(signer.NotAfter) {
			if t.next.Cert == nil && !due(signer, now) {
				return nil
			}
			if t.next.Cert == nil {
				if t.next, err = certs.NewCA(name, now, caLife); err != nil {
					return err
				}
			}
			next, err := t.admit(t.next, now)
			if err != nil {
				return err
			}
			// A successor that came late gets half of the time that was left.
			made := next.NotBefore.Add(certs.Backdate)
			if now.Sub(made) < min(overlap, signer.NotAfter.Sub(made)/2) {
				return nil
			}
		}
		t.signer, t.next = t.next, certs.CA{}
	}
}

// admit trusts a CA, unless it has expired.
func (t *trust) admit(ca certs.CA, now time.Time) (*x509.Certificate, error) {
	certificate, err := certificateOf(ca)
	if err == nil && now.Before(certificate.NotAfter) && !slices.ContainsFunc(t.trusted, certificate.Equal) {
		t.trusted = append(t.trusted, certificate)
	}
	return certificate, err
}

func certificateOf(ca certs.CA) (*x509.Certificate, error) {
	parsed, err := tls.X509KeyPair(ca.Cert, ca.Key)
	if err != nil {
		return nil, err
	}
	if !parsed.Leaf.IsCA {
		return nil, errors.New("its certificate is not that of a CA")
	}
	return parsed.Leaf, nil
}

func (t *trust) bundle() []byte { return encode(t.trusted) }

func (t *trust) data() Data {
	data := Data{certs.CAFile: t.bundle(), certs.CertFile: t.signer.Cert, certs.KeyFile: t.signer.Key}
	if t.next.Cert != nil {
		data[nextCertKey], data[nextKeyKey] = t.next.Cert, t.next.Key
	}
	return data
}
