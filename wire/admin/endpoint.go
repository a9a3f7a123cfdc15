package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/admission"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/auth"
)

const (
	// answerTime is the part of requestTimeout that is kept for answering that an operation has timed out.
	answerTime = 2 * time.Second
	// maxLoggedText bounds each text from a caller in the log.
	maxLoggedText = 1 << 10
)

// limits bound one request.
type limits struct {
	body int64
	time time.Duration
}

var (
	usual = limits{body: 64 << 10, time: requestTimeout - answerTime}
	// lengthy is for work that grows with a queue.
	lengthy = limits{body: usual.body, time: time.Hour}
)

// Endpoint is a route with its implementation.
type Endpoint struct {
	spec api.Spec
	// serve writes the answer. If it returns an error, it has written nothing.
	serve func(http.ResponseWriter, *Call) error
}

// Call is a request whose caller has the access that its route needs.
type Call struct {
	// Context ends when the caller goes, or the request's time is up.
	context.Context
	// Caller is the zero value on a public route.
	Caller auth.Identity

	peer    auth.Peer
	request *http.Request
	memory  *memory.Holder
	notes   []any // keys and values for the log
	stats   *statsCache
}

// Note adds to the request's line in the log, which has the path but nothing of the body.
func (c *Call) Note(key, value string) {
	if value != "" {
		c.notes = append(c.notes, key, logText(value))
	}
}

// Implement makes an Endpoint. An error of do is the answer: a refusal if it is
// an *api.RefusedError or a *rpc.RefusedError, and else an unknown outcome.
func Implement[Request, Answer any](route api.Route[Request, Answer], do func(*Call, Request) (Answer, error)) Endpoint {
	return implementWithin(usual, route, do)
}

// action implements a route that has nothing to report.
func action[Request any](route api.Route[Request, api.Empty], do func(*Call, Request) error) Endpoint {
	return Implement(route, func(c *Call, request Request) (api.Empty, error) { return api.Empty{}, do(c, request) })
}

func implementWithin[Request, Answer any](limit limits, route api.Route[Request, Answer], do func(*Call, Request) (Answer, error)) Endpoint {
	return Endpoint{spec: route.Spec, serve: func(w http.ResponseWriter, c *Call) error {
		var request Request
		if err := c.readBody(w, limit.body, &request); err != nil {
			return err
		}
		if err := route.ReadParameters(c.request, &request); err != nil {
			return invalid(err)
		}
		var cancel context.CancelFunc
		c.Context, cancel = context.WithTimeout(c.Context, limit.time)
		defer cancel()
		answer, err := do(c, request)
		if route.Method != http.MethodGet && route.Access == api.Admin {
			c.stats.changed.Store(true) // before the answer, so that the caller's next list shows it
		}
		if err == nil {
			writeJSON(countedWriter{deadlineWriter{w, requestTimeout}, c.memory}, http.StatusOK, answer)
		}
		return err
	}}
}

// guarded checks the caller, serves the request and logs it if it may have changed something.
func (s *router) guarded(e Endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		c := &Call{Context: request.Context(), peer: auth.PeerOfRequest(request), request: request, stats: s.stats, memory: s.config.Broker.Memory().Holder(memory.Queries)}
		defer func() { c.memory.Release(c.memory.Held()) }()
		err := s.logins.admit(c, e.spec)
		if err == nil && e.spec.Access != api.Public {
			defer admission.TicketOfRequest(request).Busy()()
		}
		if err == nil {
			err = e.serve(w, c)
		}
		// A caller who has not logged in leaves no line, and so cannot fill the log.
		if e.spec.Method != http.MethodGet && c.Caller.Name != "" {
			s.audit(c, e.spec, err)
		}
		if err != nil {
			code := statusOf(err)
			if code == http.StatusUnauthorized {
				w.Header().Set("WWW-Authenticate", "Bearer") // Basic would make a browser open its own dialog
			}
			writeJSON(deadlineWriter{w, requestTimeout}, code, api.Error{Error: err.Error()})
		}
	}
}

// audit logs a request with its caller and its outcome.
func (s *router) audit(c *Call, spec api.Spec, err error) {
	outcome := "done"
	if err != nil {
		c.Note("reason", err.Error())
		if outcome = "refused"; statusOf(err) >= http.StatusInternalServerError {
			outcome = "unknown"
		}
	}
	fields := []any{
		"act", logText(spec.Name), "user", logText(c.Caller.Name), "remote", logText(c.peer.Address.String()),
		"path", logText(c.request.URL.Path), "outcome", logText(outcome),
	}
	s.config.Logger.Info("administrative act", append(fields, c.notes...)...)
}

func statusOf(err error) int {
	if refused, ok := errors.AsType[*api.RefusedError](err); ok {
		return refused.Code
	}
	switch refused, ok := errors.AsType[*rpc.RefusedError](err); {
	case ok && refused.NotFound:
		return http.StatusNotFound
	case ok:
		return http.StatusConflict
	case errors.Is(err, auth.ErrBadLogin):
		return http.StatusUnauthorized
	case errors.Is(err, auth.ErrThrottled):
		return http.StatusTooManyRequests
	}
	return http.StatusServiceUnavailable
}

func refuse(code int, format string, args ...any) error {
	return &api.RefusedError{Code: code, Reason: fmt.Sprintf(format, args...)}
}

// invalid turns an error into a refusal with status 400. It returns nil for nil.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return refuse(http.StatusBadRequest, "%v", err)
}

func noSuch(what, name string) error {
	return refuse(http.StatusNotFound, "there is no %s %q", what, name)
}

func writeJSON(w http.ResponseWriter, code int, document any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(document) // fails only if the caller has gone
}

// deadlineWriter gives each write its own time limit, in place of the server's for the whole response.
type deadlineWriter struct {
	http.ResponseWriter
	limit time.Duration
}

func (w deadlineWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(w.limit)) // the write reports a closed connection
	return w.ResponseWriter.Write(p)
}

func (w deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// logText keeps a caller's text short, and on one line.
func logText(text string) hclog.Quote { return hclog.Quote(text[:min(len(text), maxLoggedText)]) }
