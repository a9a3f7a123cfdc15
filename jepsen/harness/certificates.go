package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Authority signs certificates for one test.
type Authority struct {
	// File holds its own certificate, in PEM form.
	File string
	Pool *x509.CertPool

	t    testing.TB
	root tls.Certificate
}

// Certificate is a key pair, in memory and as PEM files.
type Certificate struct {
	Pair          tls.Certificate
	File, KeyFile string
}

// NewAuthority makes an authority that nothing else trusts.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	a := &Authority{t: t, Pool: x509.NewCertPool()}
	root := a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	a.File, a.root = root.File, root.Pair
	a.Pool.AddCert(root.Pair.Leaf)
	return a
}

// Issue makes a certificate that serves a client, or a node on loopback.
func (a *Authority) Issue(name string) Certificate {
	a.t.Helper()
	return a.sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: name},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// ClientConfig trusts the authority alone, and presents the given certificates.
func (a *Authority) ClientConfig(own ...Certificate) *tls.Config {
	config := &tls.Config{RootCAs: a.Pool, MinVersion: tls.VersionTLS12}
	for _, c := range own {
		config.Certificates = append(config.Certificates, c.Pair)
	}
	return config
}

func (a *Authority) sign(template *x509.Certificate) Certificate {
	a.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Check(a.t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	parent, signer := a.root.Leaf, a.root.PrivateKey
	if parent == nil {
		parent, signer = template, key
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	Check(a.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	Check(a.t, err)

	dir := a.t.TempDir()
	c := Certificate{File: filepath.Join(dir, "certificate.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	Check(a.t, os.WriteFile(c.File, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o600))
	Check(a.t, os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	c.Pair, err = tls.LoadX509KeyPair(c.File, c.KeyFile)
	Check(a.t, err)
	return c
}
