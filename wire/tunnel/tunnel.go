package tunnel

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/admission"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/tunnel/carrier"
)

const (
	// longPoll is below the time after which proxies commonly cut a request.
	longPoll = 20 * time.Second
	// maxPause is how long a client may make no request, beyond its poll period.
	maxPause      = 20 * time.Second
	maxPollPeriod = 5 * time.Minute
	// writeTimeout bounds the writing of one response, of at most maxBatch frames.
	writeTimeout = time.Minute
	maxBatch     = 64
	// closeTimeout is how long the last frames wait for a poll.
	closeTimeout = 5 * time.Second
	// clientTimeout is how long a Java client is told to poll a node that has gone.
	clientTimeout = 3 * time.Second
)

var errAbandoned = errors.New("the client stopped polling its tunnel")

// tunnel is the broker's end of one HTTP tunnel.
type tunnel struct {
	id     int32
	conn   *carrier.Conn
	peer   auth.Peer
	ticket *admission.Ticket
	// name ends the query of every request. It is a secret unless the client's
	// URL has a query of its own, which the Java client will not add to.
	name   string
	secret bool

	mu        sync.Mutex
	greeted   bool
	polls     int
	endPoll   context.CancelFunc // ends the latest poll
	abandoned *time.Timer
}

func newTunnel(id int32, name string, r *http.Request, ticket *admission.Ticket) *tunnel {
	t := &tunnel{id: id, ticket: ticket, peer: auth.PeerOfRequest(r), name: strings.Clone(name), secret: name == "", endPoll: func() {}}
	if t.secret {
		t.name = "ServerName=" + rand.Text()
	}
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	t.conn = carrier.NewConn(id, ticket.Attach(local), net.TCPAddrFromAddrPort(t.peer.Address))
	t.conn.AnnounceTimeout(clientTimeout)
	t.abandoned = time.AfterFunc(maxPause, func() { t.conn.Fail(errAbandoned) })
	return t
}

// admits reports whether a request with this name, from this peer, may use the tunnel.
func (t *tunnel) admits(name string, p auth.Peer) bool {
	first := t.peer
	if first.TLS != nil && (p.TLS == nil || !slices.EqualFunc(first.TLS.PeerCertificates, p.TLS.PeerCertificates, (*x509.Certificate).Equal)) {
		return false
	}
	return subtle.ConstantTimeCompare([]byte(name), []byte(t.name)) == 1 &&
		(p.Local || !first.Local) && p.CrossOrigin == first.CrossOrigin &&
		(t.secret || p.Address.Addr() == first.Address.Addr())
}

// noteRequest changes the number of polls under way by delta. While there is none, a timer runs that ends the tunnel.
func (t *tunnel) noteRequest(delta int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.polls += delta; t.polls > 0 {
		t.abandoned.Stop()
	} else {
		t.abandoned.Reset(maxPause + min(t.conn.PollPeriod(), maxPollPeriod))
	}
}

// pull answers a poll. It ends the one before, which the client must have abandoned.
func (t *tunnel) pull(w http.ResponseWriter, r *http.Request) {
	t.noteRequest(+1)
	defer t.noteRequest(-1)
	wait := longPoll
	if t.conn.PollPeriod() > 0 {
		wait = 0
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	// These fail only if the connection has no deadlines.
	control, deadline := http.NewResponseController(w), time.Now().Add(wait+writeTimeout)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline)

	t.mu.Lock()
	t.endPoll()
	greeted := t.greeted
	t.greeted, t.endPoll = true, cancel
	t.mu.Unlock()
	if !greeted {
		respond(w, carrier.Frame{Kind: carrier.Accepted, Tunnel: t.id}) // Java drops whatever comes with it
		return
	}
	switch frames, err := t.conn.Outgoing(ctx, maxBatch); {
	case err != nil:
		respond(w, carrier.Frame{Kind: carrier.Abort, Tunnel: t.id})
	case len(frames) > 0:
		respond(w, frames...)
	case wait == 0:
		respond(w, carrier.Frame{Kind: carrier.NoOp})
	default:
		respond(w, t.conn.CurrentAck()) // after a NoOp, Java would sleep for a second
	}
}

// end gives the client a while to fetch what is left.
func (t *tunnel) end() {
	t.conn.CloseAndDrain(closeTimeout)
	t.conn.Fail(net.ErrClosed)
	t.abandoned.Stop()
}
