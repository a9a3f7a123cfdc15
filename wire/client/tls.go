package client

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"

	"software.sslmate.com/src/go-pkcs12"
)

const maxStoreSize = 16 << 20

// security is what the options say about TLS.
type security struct {
	base        *tls.Config
	keys, cas   store
	hostTrusted bool
}

// store is a file of keys or certificates.
type store struct{ path, password string }

// WithTLS sets the configuration for the addresses that ask for TLS; it does not
// make others use it. By default the system's authorities are trusted. The other
// TLS options apply on top of it. (imqSSLProviderClassname)
func WithTLS(base *tls.Config) Option {
	base = base.Clone()
	return newOption(func(c *config) { c.security.base = base }, require(base != nil, "the TLS configuration is nil"))
}

// WithKeyStore names the file with the client's certificate and key: PKCS#12, or
// PEM, which takes no password. (imqKeyStore, imqKeyStorePassword)
func WithKeyStore(path, password string) Option {
	return newOption(func(c *config) { c.security.keys = store{path, password} })
}

// WithTrustStore names a PKCS#12 or PEM file with the only authorities to trust.
// (javax.net.ssl.trustStore, javax.net.ssl.trustStorePassword)
func WithTrustStore(path, password string) Option {
	return newOption(func(c *config) { c.security.cas = store{path, password} })
}

// WithHostTrusted accepts any server certificate, and so any impostor. (imqSSLIsHostTrusted)
func WithHostTrusted(trusted bool) Option {
	return newOption(func(c *config) { c.security.hostTrusted = trusted })
}

func (s security) load() (*tls.Config, error) {
	loaded := cmp.Or(s.base.Clone(), new(tls.Config))
	loaded.InsecureSkipVerify = loaded.InsecureSkipVerify || s.hostTrusted
	if s.keys.path != "" {
		certificate, err := s.keys.identity()
		if err != nil {
			return nil, fmt.Errorf("%w: the key store %s (imqKeyStore): %w", ErrInvalid, s.keys.path, err)
		}
		loaded.Certificates = []tls.Certificate{certificate}
	}
	if s.cas.path != "" {
		var err error
		if loaded.RootCAs, err = s.cas.authorities(); err != nil {
			return nil, fmt.Errorf("%w: the trust store %s: %w", ErrInvalid, s.cas.path, err)
		}
	}
	return loaded, nil
}

func (c *config) tlsFor(a Address) *tls.Config {
	own := c.tls.Clone()
	own.ServerName = cmp.Or(own.ServerName, a.Host)
	if a.Query != "" && !a.tunneled() {
		own.InsecureSkipVerify = a.Query == trustedQuery
	}
	return own
}

func (s store) read() (data []byte, isPEM bool, err error) {
	file, err := os.Open(s.path)
	if err != nil {
		return nil, false, errors.Unwrap(err) // the caller names the file
	}
	defer func() { _ = file.Close() }() // nothing was written
	switch data, err = io.ReadAll(io.LimitReader(file, maxStoreSize+1)); {
	case err != nil:
		return nil, false, err
	case len(data) > maxStoreSize:
		return nil, false, errors.New("it is larger than 16 MiB")
	case bytes.HasPrefix(data, []byte("\xfe\xed\xfe\xed")), bytes.HasPrefix(data, []byte("\xce\xce\xce\xce")):
		return nil, false, errors.New("it is in Java's own format; convert it with keytool -importkeystore -deststoretype pkcs12")
	}
	return bytes.TrimPrefix(data, []byte(byteOrderMark)), bytes.Contains(data, []byte("-----BEGIN ")), nil
}

func (s store) identity() (tls.Certificate, error) {
	data, isPEM, err := s.read()
	switch {
	case err != nil:
		return tls.Certificate{}, err
	case isPEM && bytes.Contains(data, []byte("ENCRYPTED")):
		return tls.Certificate{}, errors.New("its key is encrypted; a password works only with PKCS#12 (openssl pkcs12 -export)")
	case isPEM:
		return tls.X509KeyPair(data, data)
	}
	key, leaf, chain, err := pkcs12.DecodeChain(data, s.password)
	if err != nil {
		return tls.Certificate{}, err
	}
	identity := tls.Certificate{PrivateKey: key, Leaf: leaf, Certificate: [][]byte{leaf.Raw}}
	for _, issuer := range chain {
		identity.Certificate = append(identity.Certificate, issuer.Raw)
	}
	return identity, nil
}

func (s store) authorities() (*x509.CertPool, error) {
	data, isPEM, err := s.read()
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if isPEM {
		if !pool.AppendCertsFromPEM(data) {
			return nil, errors.New("it holds no certificate")
		}
		return pool, nil
	}
	certificates, err := pkcs12.DecodeTrustStore(data, s.password)
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool, err
}
