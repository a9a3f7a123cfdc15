package admin

import (
	"net/http"
	"slices"
	"strings"
)

// WebSocket is a protocol's handler for the requests that offer one of its subprotocols.
type WebSocket struct {
	Subprotocols []string
	Handler      http.Handler
}

// withWebSockets gives the other requests to next.
func withWebSockets(next http.Handler, all []WebSocket) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for offered := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
			for _, ws := range all {
				if slices.Contains(ws.Subprotocols, strings.TrimSpace(offered)) {
					ws.Handler.ServeHTTP(w, r)
					return
				}
			}
		}
		next.ServeHTTP(w, r)
	})
}
