package admin

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/quoratemq/quorate/wire/admin/api"
)

// router maps requests to endpoints. It checks each caller first, and logs each change.
type router struct {
	*Cluster
	config    Config
	endpoints []Endpoint
	logins    *authenticator
	stats     *statsCache
	seeder    *seeder
}

func newRouter(c Config) *router {
	cluster, guard := &c.Cluster, c.Broker.Guard()
	logins := &authenticator{Cluster: cluster, guard: guard, log: c.Logger, started: time.Now(), tokenKey: newTokenKey(c.Secret)}
	stats := &statsCache{Cluster: cluster}
	users := &userRoutes{cluster, guard}
	clients := &clientRoutes{cluster, c.Broker, c.CheckFinish}
	config := &configRoutes{cluster, users, c.Logger}
	clients.answerPeers()
	return &router{
		Cluster: cluster, config: c, logins: logins, stats: stats, seeder: newSeeder(c, config, logins),
		endpoints: slices.Concat(
			(&clusterRoutes{cluster, c.Version, c.Logger, stats, &listsCache{Cluster: cluster}, clients, make(chan struct{}, maxBackups)}).endpoints(),
			(&destinationRoutes{cluster, stats}).endpoints(),
			(&messageRoutes{cluster, c.Broker}).endpoints(),
			(&jobRoutes{cluster}).endpoints(),
			(&settingsRoutes{cluster}).endpoints(),
			(&providerRoutes{cluster}).endpoints(),
			(&scraper{Cluster: cluster, broker: c.Broker, version: c.Version, more: c.Metrics}).endpoints(),
			config.endpoints(), users.endpoints(), logins.endpoints(), clients.endpoints(), c.Endpoints,
		),
	}
}

// addRoutes gives a port the health checks. If all is set it also gets the other routes, and otherwise
// it answers those with the number of the admin port.
func (s *router) addRoutes(mux *http.ServeMux, all bool) {
	mux.HandleFunc("GET "+api.HealthPath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET "+api.ReadyPath, s.ready)
	if !all {
		mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
			writeJSON(w, http.StatusMisdirectedRequest, api.Error{
				Error: fmt.Sprintf("the API, the metrics and the console are on port %d", s.config.AdminPort), AdminPort: s.config.AdminPort,
			})
		})
		return
	}
	for _, endpoint := range s.endpoints {
		mux.HandleFunc(endpoint.spec.Pattern(), s.guarded(endpoint))
	}
	mux.HandleFunc("GET "+api.OpenAPIPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, api.OpenAPI) // fails only if the caller has gone
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, request *http.Request) { s.unmatched(mux, w, request) })
}

// unmatched answers a request that no route takes: with 405 if its path has other methods, and else with the console or 404.
func (s *router) unmatched(mux *http.ServeMux, w http.ResponseWriter, request *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		other := *request
		other.Method = method
		if _, pattern := mux.Handler(&other); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	page := !strings.HasPrefix(request.URL.Path, "/api/") && (request.Method == http.MethodGet || request.Method == http.MethodHead)
	switch {
	case allowed != nil:
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		writeJSON(w, http.StatusMethodNotAllowed, api.Error{Error: "this path takes only " + strings.Join(allowed, ", ")})
	case page && s.config.Console != nil:
		w.Header().Del("Content-Type")
		s.config.Console.ServeHTTP(w, request)
	default:
		writeJSON(w, http.StatusNotFound, api.Error{Error: "there is no such route; " + api.OpenAPIPath + " lists them"})
	}
}

// catchUpWait is how long /readyz waits for replicas that may be about to catch up. Kubernetes gives a probe a second.
const catchUpWait = 300 * time.Millisecond

func (s *router) ready(w http.ResponseWriter, request *http.Request) {
	switch health, _ := s.Node.Health(); {
	case !health.Ready:
		http.Error(w, health.Reason, http.StatusServiceUnavailable)
	case s.seeder.pending.Load():
		http.Error(w, "it is creating what its configuration file declares", http.StatusServiceUnavailable)
	default:
		ctx, cancel := context.WithTimeout(request.Context(), catchUpWait)
		defer cancel()
		if err := s.Node.AwaitCaughtUp(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	}
}
