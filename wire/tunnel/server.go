// Package tunnel accepts OpenMQ clients that come by HTTP tunnel or by WebSocket,
// and hands each on as a net.Conn.
//
// A tunnel is a series of requests, so it outlives sockets. It ends when its
// client stops polling, and a request may use it only if the request has the
// tunnel's secret name and comes from a peer as trusted as the one that opened it. The front end
// must disconnect a client that does not log in. Until then a tunnel costs a few frames of memory.
package tunnel

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/admission"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/tunnel/carrier"
)

const (
	// maxNew is how many tunnels may be open whose clients have not logged in.
	maxNew = 1024
	// loginGrace is admission.Limits.Grace.
	loginGrace = 2 * time.Second

	maxQuery = 1 << 10
)

// Server serves tunnels and WebSockets. Its methods are safe for concurrent use.
type Server struct {
	serve    func(net.Conn, auth.Peer)
	lifetime context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
	table    *admission.Table

	mu      sync.Mutex
	tunnels map[int32]*tunnel
}

// NewServer returns a server that calls serve for each client, in a goroutine of
// its own. serve must return once the conn fails.
func NewServer(serve func(net.Conn, auth.Peer)) *Server {
	s := &Server{serve: serve, tunnels: make(map[int32]*tunnel), table: admission.NewTable(admission.Limits{Pending: maxNew, Grace: loginGrace})}
	s.lifetime, s.stop = context.WithCancel(context.Background())
	return s
}

// Mounts returns the handlers by their patterns of net/http. The paths are those
// at which OpenMQ is customarily deployed.
func (s *Server) Mounts() map[string]http.Handler {
	polled, upgraded := http.HandlerFunc(s.serveTunnel), http.HandlerFunc(s.serveWebSocket)
	mounts := map[string]http.Handler{"GET /wsjms/mqjms": upgraded, "GET /wssjms/mqjms": upgraded}
	for _, path := range []string{"/imqhttp/tunnel", "/imqhttps/tunnel", "/imq/tunnel"} {
		mounts["GET "+path], mounts["POST "+path] = polled, polled
	}
	return mounts
}

// Close ends every tunnel and waits until their calls of serve have returned.
// WebSockets end with the HTTP server.
func (s *Server) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.running.Wait()
}

func (s *Server) serveWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := carrier.AcceptWebSocket(w, r)
	if err != nil {
		return
	}
	defer conn.Close()
	s.serve(conn, auth.PeerOfRequest(r))
}

func (s *Server) serveTunnel(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	query := r.URL.Query()
	kind := query.Get("Type")
	if kind == "pull" {
		id, _ := strconv.ParseInt(query.Get("ConnId"), 10, 32) // no tunnel has the ID 0
		if t := s.find(int32(id), "&ConnId="+query.Get("ConnId"), r); t != nil {
			if t.ticket.IsClient() {
				defer admission.TicketOfRequest(r).Busy()()
			}
			t.pull(w, r)
		} else {
			respond(w, carrier.Frame{Kind: carrier.Abort, Tunnel: int32(id)}) // so that the client reconnects
		}
		return
	}
	if kind != "connect" && kind != "push" || r.Method != http.MethodPost {
		http.Error(w, "This is a tunnel for JMS clients: put its URL in imqAddressList.", http.StatusBadRequest)
		return
	}
	f, err := carrier.ReadFrame(r.Body)
	switch {
	case err != nil:
		http.Error(w, "Reading the frame: "+err.Error(), http.StatusBadRequest)
	case kind == "push":
		if t := s.find(f.Tunnel, "", r); t != nil {
			t.conn.Accept(f)
			t.noteRequest(0)
		}
		respond(w, carrier.Frame{Kind: carrier.NoOp})
	case f.Kind != carrier.Connect || len(r.URL.RawQuery) > maxQuery:
		http.Error(w, "A tunnel begins with a frame of type 1 and a query of at most 1 KiB.", http.StatusBadRequest)
	default:
		if t := s.open(r); t != nil {
			respond(w, carrier.Frame{Kind: carrier.Connect, Tunnel: t.id, Body: []byte(t.name)})
		} else {
			http.Error(w, "The node is stopping.", http.StatusServiceUnavailable)
		}
	}
}

func respond(w http.ResponseWriter, frames ...carrier.Frame) {
	var body []byte
	for _, f := range frames {
		body = f.Append(body)
	}
	w.Header().Set("Content-Type", carrier.ContentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // frames that are lost are sent again
}

// nameIn returns the end of the query, which a client keeps the same in every request.
func nameIn(r *http.Request, skip string) string {
	rest := strings.TrimPrefix(r.URL.RawQuery, "Type="+r.URL.Query().Get("Type"))
	return strings.TrimPrefix(strings.TrimPrefix(rest, skip), "&")
}

func (s *Server) find(id int32, skip string, r *http.Request) *tunnel {
	s.mu.Lock()
	t := s.tunnels[id]
	s.mu.Unlock()
	if t == nil || !t.admits(nameIn(r, skip), auth.PeerOfRequest(r)) {
		return nil
	}
	return t
}

// open returns nil if the Server is closed.
func (s *Server) open(r *http.Request) *tunnel {
	name := nameIn(r, "")
	lifetime, evict := context.WithCancel(s.lifetime)
	ticket, _ := s.table.Admit(r.Context(), net.TCPAddrFromAddrPort(auth.PeerOfRequest(r).Address), evict)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifetime.Err() != nil {
		evict()
		ticket.Leave()
		return nil
	}
	var id int32
	for id == 0 || s.tunnels[id] != nil {
		var random [4]byte
		_, _ = rand.Read(random[:]) // never fails
		id = int32(binary.BigEndian.Uint32(random[:]) >> 1)
	}
	t := newTunnel(id, name, r, ticket)
	s.tunnels[id] = t
	s.running.Go(func() {
		defer evict()
		defer ticket.Leave()
		s.run(lifetime, t)
	})
	return t
}

func (s *Server) run(lifetime context.Context, t *tunnel) {
	defer context.AfterFunc(lifetime, func() { t.conn.Fail(net.ErrClosed) })()
	s.serve(t.conn, t.peer)
	t.end()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tunnels, t.id)
}
