package port

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
)

// maxGreeting is the most that is read to tell protocols apart.
const maxGreeting = 16

// HTTPPrefixes are the bytes with which an HTTP connection begins. Each front end exports its own.
var HTTPPrefixes = []string{"GET ", "HEAD ", "POST ", "PUT ", "PATCH ", "DELETE ", "OPTIONS "}

var (
	errNothingSent = errors.New("closed before sending anything")
	errTLS         = errors.New("the client began a TLS handshake, and this port speaks plain text")

	tlsHandshake = []byte{0x16, 0x03}
)

// identify reads until the bytes match one protocol's prefix or can match none. It
// returns them with errTLS too.
func identify(r io.Reader, protocols []Protocol) (Protocol, []byte, error) {
	first := make([]byte, 0, maxGreeting)
	for {
		n, err := r.Read(first[len(first):cap(first)])
		first = first[:len(first)+n]

		undecided := false
		for _, protocol := range protocols {
			for _, prefix := range protocol.Prefixes {
				if strings.HasPrefix(string(first), prefix) {
					return protocol, first, nil
				}
				undecided = undecided || strings.HasPrefix(prefix, string(first))
			}
		}

		switch {
		case bytes.HasPrefix(first, tlsHandshake):
			return Protocol{}, first, errTLS
		case len(first) == 1 && first[0] == tlsHandshake[0] && err == nil: // it may yet be TLS
		case !undecided || len(first) == cap(first):
			return Protocol{}, nil, fmt.Errorf("unknown protocol, first bytes %x", first)
		case err == nil: // read more
		case errors.Is(err, os.ErrDeadlineExceeded):
			return Protocol{}, nil, fmt.Errorf("the client fell silent after %d bytes", len(first))
		case len(first) == 0:
			return Protocol{}, nil, errNothingSent
		default:
			return Protocol{}, nil, fmt.Errorf("truncated greeting %x: %w", first, err)
		}
	}
}

// replayConn is a connection whose reads start again at its first byte.
type replayConn struct {
	net.Conn
	reader io.Reader
	local  net.Addr
}

// replay returns conn with reads that give first again, and with another local address.
func replay(conn net.Conn, local net.Addr, first []byte) *replayConn {
	return &replayConn{conn, io.MultiReader(bytes.NewReader(first), conn), local}
}

func (c *replayConn) LocalAddr() net.Addr { return c.local }

func (c *replayConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *replayConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// secureConn lets auth.PeerOf and net/http see the TLS state beneath a replayConn.
type secureConn struct{ *replayConn }

func (c secureConn) ConnectionState() tls.ConnectionState {
	return c.Conn.(*tls.Conn).ConnectionState()
}
