package auth

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Peer is what the transport knows of a client. The zero value is trusted with nothing.
type Peer struct {
	Address netip.AddrPort
	// TLS is nil for plain text.
	TLS *tls.ConnectionState
	// Local says that the client is on this machine and acts for nobody else:
	// it is neither a proxy nor another origin's page in a browser.
	Local bool
	// CrossOrigin says that a browser made the request for another origin's page.
	CrossOrigin bool
}

// Certificate returns the subject of the client's verified certificate, or "".
func (p Peer) Certificate() string {
	if p.TLS == nil || len(p.TLS.VerifiedChains) == 0 {
		return ""
	}
	return p.TLS.VerifiedChains[0][0].Subject.String()
}

// PeerOf describes the client of a connection from the client port.
func PeerOf(conn net.Conn) Peer {
	var p Peer
	if tcp, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		p = peerAt(tcp.AddrPort())
	}
	if secure, ok := conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
		p.TLS = new(secure.ConnectionState())
	}
	return p
}

func peerAt(address netip.AddrPort) Peer {
	ip := address.Addr().Unmap()
	return Peer{Address: netip.AddrPortFrom(ip, address.Port()), Local: ip.IsLoopback()}
}

// PeerOfRequest describes the client of an HTTP request. A browser on this
// machine connects from loopback for any page, and a page's own host name can be
// made to resolve to loopback, so both Origin and Host must be this machine's.
func PeerOfRequest(r *http.Request) Peer {
	address, _ := netip.ParseAddrPort(r.RemoteAddr) // the zero address is not local
	p := peerAt(address)
	p.TLS, p.CrossOrigin = r.TLS, crossOrigin(r)
	p.Local = p.Local && !p.CrossOrigin && namesLoopback(r.Host) && !proxied(r.Header)
	return p
}

func crossOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return true
	}
	for _, origin := range r.Header.Values("Origin") {
		// A browser sends a URL or "null". Java's WebSocket client sends a bare host name.
		if origin != "null" && !strings.Contains(origin, "://") {
			continue
		}
		if u, err := url.Parse(origin); err != nil || u.Host == "" || !strings.EqualFold(u.Host, r.Host) {
			return true
		}
	}
	return false
}

func namesLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.Unmap().IsLoopback()
}

func proxied(h http.Header) bool {
	return h.Get("Forwarded") != "" || h.Get("X-Forwarded-For") != "" || h.Get("X-Real-Ip") != ""
}
