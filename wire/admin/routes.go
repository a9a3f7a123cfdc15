package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/quoratemq/quorate/wire/admin/api"
)

type routes struct{ Config }

func (r routes) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", r.index)
	mux.HandleFunc("GET "+api.HealthPath, r.health)
	mux.HandleFunc("GET "+api.ReadyPath, r.ready)
	mux.HandleFunc("GET "+api.StatusPath, localOnly(r.status))
	r.addOperations(mux)
	r.addBackup(mux)
	for pattern, handler := range r.Mounts {
		mux.Handle(pattern, handler)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, request)
	})
}

func (routes) index(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintln(w, "This is a node of Quorate, a JMS message broker.")
	fmt.Fprintln(w)
	fmt.Fprintf(w, "GET %-16s 200 while the process lives\n", api.HealthPath)
	fmt.Fprintf(w, "GET %-16s 200 while the node can serve, else 503 and the reason\n", api.ReadyPath)
	fmt.Fprintf(w, "GET %-16s nodes, partitions and queues as JSON; from this machine only\n", api.StatusPath)
}

func (routes) health(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (r routes) ready(w http.ResponseWriter, _ *http.Request) {
	if health, _ := r.Cluster.Health(); !health.Ready {
		http.Error(w, health.Reason, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func (r routes) status(w http.ResponseWriter, request *http.Request) {
	writeJSON(w, http.StatusOK, statusDocument(r.Cluster.Status(request.Context()), r.Version))
}

// localOnly guards a route that has no login. The Host check keeps out a web
// page whose own name has been pointed at loopback, and the Origin check one
// that posts to loopback from elsewhere.
func localOnly(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		origin := request.Header.Get("Origin")
		switch {
		case !isLoopback(request.RemoteAddr):
			writeJSON(w, http.StatusForbidden, api.Error{Error: "the API answers only callers on the node's own machine, over loopback"})
		case !isLoopback(request.Host):
			writeJSON(w, http.StatusForbidden, api.Error{Error: "the API answers only when the node is addressed as localhost or by a loopback address"})
		case origin != "" && origin != "http://"+request.Host:
			writeJSON(w, http.StatusForbidden, api.Error{Error: "the API does not answer web pages of another origin"})
		default:
			next(w, request)
		}
	}
}

// isLoopback takes HOST or HOST:PORT, and looks up no name.
func isLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func writeJSON[T any](w http.ResponseWriter, code int, document T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(document) // fails only if the caller has gone
}
