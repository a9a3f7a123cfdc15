package port

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
)

// ParseClientAuth reads "none", "optional" or "required", in any letter case.
func ParseClientAuth(text string) (tls.ClientAuthType, error) {
	switch strings.ToLower(text) {
	case "none":
		return tls.NoClientCert, nil
	case "optional":
		return tls.VerifyClientCertIfGiven, nil
	case "required":
		return tls.RequireAndVerifyClientCert, nil
	}
	return 0, fmt.Errorf("%q is not none, optional or required", text)
}

// TLSSettings name the PEM files of a port that speaks TLS.
type TLSSettings struct {
	// Certificate holds the node's certificate and then any intermediate ones.
	Certificate, Key string
	// ClientCA holds the authorities that sign clients' certificates.
	ClientCA   string
	ClientAuth tls.ClientAuthType
	// ClientLogin lets a client's certificate name its user, in the protocols that can ask for that.
	ClientLogin bool
	// Required refuses plain text. Requiring a client certificate implies it.
	Required bool
}

// RefusePlainText reports whether a port with these settings serves only TLS.
func (s TLSSettings) RefusePlainText() bool {
	return s.Required || s.ClientAuth == tls.RequireAndVerifyClientCert
}

// TLS is a port's certificates. Its methods are safe for concurrent use.
type TLS struct {
	settings TLSSettings
	config   atomic.Pointer[tls.Config]
}

// LoadTLS reads the files. It returns nil if the settings are empty.
func LoadTLS(s TLSSettings) (*TLS, error) {
	switch {
	case s == TLSSettings{}:
		return nil, nil
	case s.Certificate == "" || s.Key == "":
		return nil, errors.New("TLS needs both tls.certificate and tls.key")
	case (s.ClientAuth == tls.NoClientCert) != (s.ClientCA == ""):
		return nil, errors.New(`tls.client_ca goes with a tls.client_auth of "optional" or "required", and each needs the other`)
	case s.ClientLogin && s.ClientCA == "":
		return nil, errors.New("tls.client_login needs tls.client_ca and tls.client_auth")
	}
	t := &TLS{settings: s}
	if err := t.Reload(); err != nil {
		return nil, err
	}
	return t, nil
}

// Reload reads the files again, for the connections still to come. After an error the old ones stay in use.
func (t *TLS) Reload() error {
	s := t.settings
	pair, err := tls.LoadX509KeyPair(s.Certificate, s.Key)
	if err != nil {
		return fmt.Errorf("cannot load the certificate %s with the key %s: %w", s.Certificate, s.Key, err)
	}
	// Each Config has its own ticket keys, so a client cannot resume a TLS session that the old authorities admitted.
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, ClientAuth: s.ClientAuth}
	if s.ClientAuth != tls.NoClientCert {
		authorities, err := os.ReadFile(s.ClientCA)
		if err != nil {
			return fmt.Errorf("cannot load tls.client_ca: %w", err)
		}
		config.ClientCAs = x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(authorities) {
			return fmt.Errorf("%s holds no certificate in PEM form", s.ClientCA)
		}
	}
	t.config.Store(config)
	return nil
}

// Required reports whether plain text is refused. A nil TLS refuses none.
func (t *TLS) Required() bool { return t != nil && t.settings.RefusePlainText() }

// maxHandshakeSize bounds what a client may send before its handshake is done.
const maxHandshakeSize = 64 << 10

// accept completes a handshake.
func (t *TLS) accept(conn net.Conn) (*tls.Conn, error) {
	limited := &io.LimitedReader{R: conn, N: maxHandshakeSize}
	under := &replayConn{conn, limited, conn.LocalAddr()}
	secure := tls.Server(under, t.config.Load())
	if err := secure.Handshake(); err != nil && limited.N <= 0 {
		return nil, fmt.Errorf("TLS handshake: it is longer than %d KiB", maxHandshakeSize>>10)
	} else if err != nil {
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	under.reader = conn
	return secure, nil
}
