// Package rpc is how the members of a cluster call each other. The package that
// serves a call declares it as a Method (for a given node), a PartitionMethod (for
// a partition's leader) or a MetadataMethod (for the metadata leader), and
// registers a handler. Clients' messages and Raft do not use it: they have streams.
//
// Invariants:
//   - A request may be delivered twice, so every handler is safe to repeat.
//   - A RefusedError is final, and means that the request had no effect. After
//     any other error the request may still take effect.
//   - Values travel in transport.Encoding, and json tags apply. An unknown method gives
//     errors.ErrUnsupported, so releases can mix as long as methods and fields are only added.
//   - A reply also brings the caller's metadata cache up to the callee's.
//   - A call to this node runs the handler directly, and copies nothing.
package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sync/semaphore"

	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
)

const (
	// maxRequestSize bounds an encoded request. The largest is a step of a job, with 40,000 ranges.
	maxRequestSize = 1536 << 10
	// maxHandlerTime bounds a handler that works for another node.
	maxHandlerTime = 16 * time.Second
)

// ErrClosed is returned by calls that the node's shutdown cut short or preceded.
var ErrClosed = errors.New("the node is shutting down")

// RefusedError is a request that had no effect, and that a retry would not mend.
type RefusedError = meta.RefusedError

// Refuse returns a RefusedError.
func Refuse(format string, args ...any) error {
	return &RefusedError{Reason: fmt.Sprintf(format, args...)}
}

// NotFound returns a RefusedError for something that does not exist.
func NotFound(format string, args ...any) error {
	return &RefusedError{Reason: fmt.Sprintf(format, args...), NotFound: true}
}

// IsRefused reports whether err is or wraps a RefusedError.
func IsRefused(err error) bool {
	_, refused := errors.AsType[*RefusedError](err)
	return refused
}

// Peers reaches nodes by their IDs; see peers.Directory.
type Peers interface {
	Call(ctx context.Context, node string, request []byte) ([]byte, error)
	NameOf(node string) string
	Alive(node string) bool
	Everyone() []string
}

// Config describes an Endpoint.
type Config struct {
	Self  string // this node's ID
	Peers Peers
	Cache *metacache.Cache
	// MetadataLeader returns the leader that this node's replica knows, or "".
	MetadataLeader func() string
	// PartitionLeader returns a partition's leader, and a channel that closes when that may have changed.
	PartitionLeader func(partition uint32) (node string, changed <-chan struct{}, err error)
	// WhyNotOpen says what the node is waiting for, until Open.
	WhyNotOpen func() string
}

// Endpoint makes and serves one node's calls. It is safe for concurrent use.
type Endpoint struct {
	config   Config
	ctx      context.Context
	open     chan struct{}
	handlers sync.Map // handler by method name

	metadataCalls      *semaphore.Weighted
	lastMetadataLeader atomic.Pointer[string]
}

// handler holds one function in two forms: for local calls, and for encoded requests.
type handler struct {
	typed   any
	encoded func(ctx context.Context, group uint32, body []byte) (any, error)
}

// New returns an endpoint that works from Open until ctx ends.
func New(ctx context.Context, c Config) *Endpoint {
	return &Endpoint{config: c, ctx: ctx, open: make(chan struct{}), metadataCalls: semaphore.NewWeighted(maxMetadataCalls)}
}

// Open is called once, when the node has a cluster and has opened its replicas.
func (e *Endpoint) Open() { close(e.open) }

// IsOpen reports whether Open has been called.
func (e *Endpoint) IsOpen() bool {
	select {
	case <-e.open:
		return true
	default:
		return false
	}
}

// AwaitOpen waits for Open.
func (e *Endpoint) AwaitOpen(ctx context.Context) error {
	if e.IsOpen() {
		return nil
	}
	err := e.Wait(ctx, e.open)
	if err != nil && !errors.Is(err, ErrClosed) {
		return fmt.Errorf("%s: %w", e.config.WhyNotOpen(), err)
	}
	return err
}

// Wait returns nil when done closes, ErrClosed when the node shuts down, or the error of ctx.
func (e *Endpoint) Wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-e.ctx.Done():
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

type request struct {
	Method      string
	Group       uint32
	Has         metacache.Position
	SkipCatalog bool
	Body        cbor.RawMessage
}

// A reply has at most one of Body, Refused, Unsupported and Failure.
type reply struct {
	Update      metacache.Update
	Body        cbor.RawMessage `cbor:",omitempty"`
	Refused     *RefusedError
	Unsupported bool
	Failure     string // of another kind, such as "not the leader"
}

var encoding, decoding = transport.Encoding, transport.Decoding

// Serve answers the calls on a connection until it ends.
func (e *Endpoint) Serve(conn net.Conn) { transport.ServeCalls(conn, e.answer) }

func (e *Endpoint) answer(data []byte) ([]byte, error) {
	var q request
	if err := decoding.Unmarshal(data, &q); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(e.ctx, maxHandlerTime)
	defer cancel()
	result, err := any(nil), errors.ErrUnsupported
	if h, ok := e.handlers.Load(q.Method); ok {
		result, err = h.(handler).encoded(ctx, q.Group, q.Body)
	}
	p := reply{Update: e.config.Cache.UpdateSince(q.Has, !q.SkipCatalog)}
	switch {
	case err == nil:
		if p.Body, err = encoding.Marshal(result); err != nil {
			p.Refused = &RefusedError{Reason: err.Error()}
		}
	case errors.As(err, &p.Refused):
	case errors.Is(err, errors.ErrUnsupported):
		p.Unsupported = true
	default:
		p.Failure = err.Error()
	}
	return encoding.Marshal(p)
}

// err is the inverse of the mapping in answer.
func (p *reply) err(from string) error {
	switch {
	case p.Refused != nil:
		return p.Refused
	case p.Unsupported:
		return fmt.Errorf("%s does not know this request: %w", from, errors.ErrUnsupported)
	case len(p.Body) == 0:
		return fmt.Errorf("%s declined: %s", from, p.Failure)
	}
	return nil
}

func register[Q, A any](e *Endpoint, name string, h func(context.Context, uint32, Q) (A, error)) {
	e.handlers.Store(name, handler{h, func(ctx context.Context, group uint32, body []byte) (any, error) {
		var q Q
		if err := decoding.Unmarshal(body, &q); err != nil {
			return nil, Refuse("%s: %v", name, err)
		}
		return h(ctx, group, q)
	}})
}

// call makes one attempt. confirms says that a successful reply proves its catalog to be current.
func call[Q, A any](ctx context.Context, e *Endpoint, node string, r request, q Q, confirms bool) (a A, err error) {
	if node == e.config.Self {
		registered, _ := e.handlers.Load(r.Method)
		h, _ := registered.(handler)
		if typed, ok := h.typed.(func(context.Context, uint32, Q) (A, error)); ok {
			return typed(ctx, r.Group, q)
		}
		return a, (&reply{Unsupported: true}).err(e.config.Peers.NameOf(node))
	}
	if r.Body, err = encodeWithin(q, maxRequestSize); err != nil {
		return a, err
	}
	r.Has = e.config.Cache.Position()
	data, err := encoding.Marshal(r)
	if err == nil {
		data, err = e.config.Peers.Call(ctx, node, data)
	}
	var p reply
	if err == nil {
		err = decoding.Unmarshal(data, &p)
	}
	if err != nil {
		return a, err
	}
	failure := p.err(e.config.Peers.NameOf(node))
	if err := cmp.Or(e.config.Cache.Merge(p.Update, confirms && failure == nil), failure); err != nil {
		return a, err
	}
	if err := decoding.Unmarshal(p.Body, &a); err != nil {
		return a, Refuse("%s: %v", r.Method, err)
	}
	return a, nil
}

func encodeWithin(value any, limit int) ([]byte, error) {
	data, err := encoding.Marshal(value)
	if err != nil {
		return nil, Refuse("%v", err)
	}
	if len(data) > limit {
		return nil, Refuse("the request is longer than %d bytes", limit)
	}
	return data, nil
}
