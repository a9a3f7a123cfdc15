package harness

import (
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"testing"

	"github.com/madflojo/testcerts"
)

// Authority signs certificates for one test.
type Authority struct {
	// File holds its own certificate, in PEM form.
	File string
	Pool *x509.CertPool

	t  testing.TB
	ca *testcerts.CertificateAuthority
}

// Certificate is a key pair, in memory and as PEM files.
type Certificate struct {
	Pair          tls.Certificate
	File, KeyFile string
}

// NewAuthority makes an authority that nothing else trusts.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	ca := testcerts.NewCA()
	return &Authority{File: save(t, ca.ToFile).File, Pool: ca.CertPool(), t: t, ca: ca}
}

// Issue makes a certificate that serves a client, or a node on loopback.
func (a *Authority) Issue(name string) Certificate {
	a.t.Helper()
	pair, err := a.ca.NewKeyPairFromConfig(testcerts.KeyPairConfig{CommonName: name, Domains: []string{"localhost"}, IPAddresses: []string{"127.0.0.1", "::1"}})
	Check(a.t, err)
	return save(a.t, pair.ToFile)
}

// ClientConfig trusts the authority alone, and presents the given certificates.
func (a *Authority) ClientConfig(own ...Certificate) *tls.Config {
	config := &tls.Config{RootCAs: a.Pool, MinVersion: tls.VersionTLS12}
	for _, c := range own {
		config.Certificates = append(config.Certificates, c.Pair)
	}
	return config
}

// save has a key pair written to new files, and loads it from there.
func save(t testing.TB, write func(file, keyFile string) error) Certificate {
	t.Helper()
	dir := t.TempDir()
	file, keyFile := filepath.Join(dir, "certificate.pem"), filepath.Join(dir, "key.pem")
	Check(t, write(file, keyFile))
	pair, err := tls.LoadX509KeyPair(file, keyFile)
	Check(t, err)
	return Certificate{Pair: pair, File: file, KeyFile: keyFile}
}
