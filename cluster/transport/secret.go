package transport

import (
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"time"
)

// keys is what a node derives from the cluster secret.
type keys struct {
	tls    *tls.Config
	gossip []byte
}

// deriveKeys gives every holder of the secret the same Ed25519 key. A peer
// proves in the TLS handshake that it has that key, which takes the place of a
// certificate chain, of names and of validity dates.
func deriveKeys(secret string) (*keys, error) {
	material, err := hkdf.Key(sha256.New, []byte(secret), nil, "quorate cluster port 1", ed25519.SeedSize+32)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(material[:ed25519.SeedSize])
	public := ed25519.PublicKey(private[ed25519.SeedSize:])
	template := &x509.Certificate{NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, fmt.Errorf("create the cluster certificate: %w", err)
	}
	return &keys{
		gossip: material[ed25519.SeedSize:],
		tls: &tls.Config{
			MinVersion:             tls.VersionTLS13,
			Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
			ClientAuth:             tls.RequireAnyClientCert,
			SessionTicketsDisabled: true,
			InsecureSkipVerify:     true, //nolint:gosec // VerifyConnection pins the key instead.
			VerifyConnection: func(s tls.ConnectionState) error {
				if len(s.PeerCertificates) == 0 || !public.Equal(s.PeerCertificates[0].PublicKey) {
					return &RefusedError{WrongSecret, "that node has a different cluster secret"}
				}
				return nil
			},
		},
	}, nil
}

// secure runs TLS over conn as side, which is tls.Client or tls.Server.
// Without a secret it returns conn itself.
func (k *keys) secure(ctx context.Context, conn net.Conn, side func(net.Conn, *tls.Config) *tls.Conn) (net.Conn, error) {
	if k == nil {
		return conn, nil
	}
	secured := side(conn, k.tls)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	return securedConn{secured}, nil
}

type securedConn struct{ *tls.Conn }

// Close skips TLS's close_notify alert, which blocks for seconds when the peer is frozen.
// Every service frames its own messages, so truncation is noticed without it.
func (c securedConn) Close() error { return c.NetConn().Close() }
