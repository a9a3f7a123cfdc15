// Package admin is a node's HTTP interface: health checks, the JSON API and
// Prometheus metrics. Its routes and documents are in package api. Each group of
// routes is a type here, such as userRoutes, and newRouter lists them all.
//
// Invariants:
//
//   - Any node answers for the whole cluster, except in its metrics.
//   - A route's caller is checked before its body is read, against the access in its api.Spec.
//   - Every request that may change something is logged with its caller. No
//     answer or log line holds a password, a hash or a provider's secret.
//   - Nothing here runs, or is counted, on the path of a message.
package admin

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	requestTimeout = 10 * time.Second
	idleTimeout    = time.Minute
	maxHeaderBytes = 16 << 10
)

// Config configures a Server.
type Config struct {
	// Broker and Cluster are unset for a Server that has only its Mounts.
	Broker  *session.Broker
	Cluster Cluster
	// Version is the broker's release.
	Version string
	// Secret is the cluster's. Nodes that share one accept each other's login tokens.
	Secret string
	// AdminPort, unless zero, is the number of the port that ServeAdminConn serves.
	// The API, the metrics and the console are then on that port alone.
	AdminPort int
	// Declared is the configuration file's shared part. What the cluster has
	// never had of it is created, and any other difference is logged.
	Declared api.Config
	// Expanded has the file's values that took something from the environment, by their text in the file.
	Expanded map[string]string

	// Mounts are other protocols' handlers on the client port, by their patterns
	// of net/http. They check their callers themselves. One may hijack its
	// connection, and must then close it, or move its deadlines with an
	// http.ResponseController.
	Mounts map[string]http.Handler
	// Console gets the GET requests that match nothing else, from any caller.
	Console http.Handler
	// Endpoints are the routes of package api that other packages implement.
	Endpoints []Endpoint
	// CheckFinish, if set, says why an operator must not commit or roll back an XA branch.
	CheckFinish func(ctx context.Context, xid session.XID, force bool) error
	// Metrics add other packages' metrics to a scrape.
	Metrics []func(*Exposition)

	Logger hclog.Logger
}

// Server serves HTTP on the connections that it is handed. Its methods are
// safe for concurrent use.
type Server struct {
	client, admin *portServer
	stop          context.CancelFunc
	running       sync.WaitGroup
}

// portServer is the HTTP server of one port.
type portServer struct {
	http     http.Server
	listener *connListener
}

// NewServer returns a Server, which must be closed.
func NewServer(config Config) *Server {
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	s := new(Server)
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	client, admin := http.NewServeMux(), http.NewServeMux()
	for pattern, handler := range config.Mounts {
		client.Handle(pattern, handler)
	}
	if config.Broker != nil {
		routes := newRouter(config)
		routes.addRoutes(client, config.AdminPort == 0)
		routes.addRoutes(admin, true)
		s.running.Go(func() { routes.seeder.run(ctx) })
	}
	s.client, s.admin = s.open(ctx, client, config.Logger), s.open(ctx, admin, config.Logger)
	return s
}

func (s *Server) open(ctx context.Context, mux *http.ServeMux, logger hclog.Logger) *portServer {
	f := &portServer{listener: newConnListener(), http: http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cache-Control", "no-store")
			mux.ServeHTTP(w, request)
		}),
		ReadTimeout:    requestTimeout,
		WriteTimeout:   requestTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
		BaseContext:    func(net.Listener) context.Context { return ctx },
	}}
	s.running.Go(func() { _ = f.http.Serve(f.listener) }) // fails only by being closed
	return f
}

// ServeConn answers the requests on a connection of the client port until it
// ends, and closes it.
func (s *Server) ServeConn(conn net.Conn) { s.client.listener.hand(conn) }

// ServeAdminConn is ServeConn for the admin port.
func (s *Server) ServeAdminConn(conn net.Conn) { s.admin.listener.hand(conn) }

// Close ends every connection, hijacked ones too, which makes each ServeConn return.
func (s *Server) Close() {
	s.stop()
	_, _ = s.client.listener.Close(), s.admin.listener.Close()
	s.running.Wait() // so that no connection is taken after those that are closed next
	_, _ = s.client.http.Close(), s.admin.http.Close()
}
