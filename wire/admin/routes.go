package admin

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/auth"
)

// service is what the routes share.
type service struct {
	Config
	node     *cluster.Node
	started  time.Time
	tokenKey []byte
	census   census
	backups  chan struct{}
	// seeding holds readiness back while the configuration file is first applied.
	seeding atomic.Bool
	// confirmed says that the catalog has been up to date at some time since the start.
	confirmed atomic.Bool
}

func newService(config Config) *service {
	s := &service{Config: config, node: config.Broker.Cluster(), started: time.Now(), tokenKey: newTokenKey(config.Secret), backups: make(chan struct{}, maxBackups)}
	s.seeding.Store(declares(config.Declared))
	if slices.ContainsFunc(config.Declared.Users, func(u api.NewUser) bool { return slices.Contains(u.Roles, auth.AdminRole) && u.Secret != api.Secret{} }) {
		config.Broker.ExpectUsers()
	}
	s.answerPeers()
	return s
}

func (s *service) endpoints() []Endpoint {
	return slices.Concat(s.clusterEndpoints(), s.destinationEndpoints(), s.messageEndpoints(), s.settingsEndpoints(),
		s.providerEndpoints(), s.configEndpoints(), s.userEndpoints(), s.loginEndpoints(), s.clientEndpoints(), s.Endpoints)
}

// addRoutes gives a port the health checks, and either the rest or a pointer to the port that has it.
func (s *service) addRoutes(mux *http.ServeMux, all bool) {
	mux.HandleFunc("GET "+api.HealthPath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET "+api.ReadyPath, s.ready)
	if !all {
		mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
			writeJSON(w, http.StatusMisdirectedRequest, api.Error{
				Error: fmt.Sprintf("the API, the metrics and the console are on port %d", s.AdminPort), AdminPort: s.AdminPort,
			})
		})
		return
	}
	for _, endpoint := range s.endpoints() {
		mux.HandleFunc(endpoint.spec.Pattern(), s.guarded(endpoint))
	}
	mux.HandleFunc("GET "+api.MetricsPath, s.guarded(Endpoint{spec: metricsSpec, serve: s.metrics}))
	mux.HandleFunc("GET "+api.OpenAPIPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, api.OpenAPI) // fails only if the caller has gone
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, request *http.Request) { s.unmatched(mux, w, request) })
}

func (s *service) unmatched(mux *http.ServeMux, w http.ResponseWriter, request *http.Request) {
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
	case page && s.Console != nil:
		w.Header().Del("Content-Type")
		s.Console.ServeHTTP(w, request)
	default:
		writeJSON(w, http.StatusNotFound, api.Error{Error: "there is no such route; " + api.OpenAPIPath + " lists them"})
	}
}

// catchUpWait is how long /readyz waits for replicas that may be about to catch up. Kubernetes gives a probe a second.
const catchUpWait = 300 * time.Millisecond

func (s *service) ready(w http.ResponseWriter, request *http.Request) {
	switch health, _ := s.node.Health(); {
	case !health.Ready:
		http.Error(w, health.Reason, http.StatusServiceUnavailable)
	case s.seeding.Load():
		http.Error(w, "it is creating what its configuration file declares", http.StatusServiceUnavailable)
	default:
		ctx, cancel := context.WithTimeout(request.Context(), catchUpWait)
		defer cancel()
		if err := s.node.AwaitCaughtUp(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	}
}
