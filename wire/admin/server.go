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
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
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
	// Declared is the part of the configuration file that the whole cluster shares. The Server
	// creates those of its items that the cluster has never had, and logs any other difference.
	Declared api.Config
	// Expanded has the file's values that took something from the environment, by their text in the file.
	Expanded map[string]string

	// Mounts are other protocols' handlers on the client port, by http.ServeMux
	// pattern. They check their callers themselves. One may hijack its
	// connection, and must then close it, or move its deadlines with an
	// http.ResponseController.
	Mounts map[string]http.Handler
	// WebSockets are like Mounts, but are found by their subprotocols, on any path.
	WebSockets []WebSocket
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

// NewServer returns a Server, which must be closed.
func NewServer(config Config) *Server {
	config.Logger = cmp.Or(config.Logger, hclog.NewNullLogger())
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
	s.client, s.admin = newPortServer(ctx, withWebSockets(client, config.WebSockets), config.Logger), newPortServer(ctx, admin, config.Logger)
	s.running.Go(s.client.run)
	s.running.Go(s.admin.run)
	return s
}

// ServeConn answers the requests on a connection of the client port until it
// ends, and closes it.
func (s *Server) ServeConn(conn net.Conn) { s.client.serveConn(conn) }

// ServeAdminConn is ServeConn for the admin port.
func (s *Server) ServeAdminConn(conn net.Conn) { s.admin.serveConn(conn) }

// Close ends every connection, hijacked ones too, which makes each ServeConn return.
func (s *Server) Close() {
	s.stop()
	s.running.Wait()
}
