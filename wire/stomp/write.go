package stomp

import (
	"bytes"
	"slices"
	"time"

	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// writer queues frames on a connection. Its methods never block.
type writer struct {
	*conn.Conn
	version frame.Version // of the frames after CONNECTED; only encoders use it, and they run one at a time
}

// frameEnd follows a body.
var frameEnd = []byte{0}

func (w *writer) encode(b *conn.Batch, f *frame.Frame) { b.Data = f.Append(b.Data, w.version) }

func (w *writer) encoder(f *frame.Frame) conn.Encoder {
	return func(b *conn.Batch) { w.encode(b, f) }
}

// greet sends CONNECTED, unless the connection is closing. Later frames follow the version that was agreed.
func (w *writer) greet(connected *frame.Frame, version frame.Version) {
	if w.Accept(0) {
		w.Reply(0, func(b *conn.Batch) {
			w.version = version
			w.encode(b, connected)
		})
	}
}

// dismiss sends the client away with an ERROR. It logs nothing: clients retry all through an outage, which the node logs once.
func (w *writer) dismiss(reason error, grace time.Duration) {
	w.Dismiss(w.encoder(errorFrame(reason, "")), grace)
}

// encodeMessage appends a MESSAGE. It may change head, and keeps nothing of it.
// A body that is large, or that may become large when it is converted, is left to the writing goroutine.
func (w *writer) encodeMessage(b *conn.Batch, head *frame.Frame, stored storedBody, owner *session.Connection) {
	if len(stored.data) < conn.LargeBody {
		if stored.verbatim() {
			stored.addConverted(head, stored.data, nil)
			w.encode(b, head)
			head.Body = nil
			return
		}
		stored.data = bytes.Clone(stored.data) // or it would pin the whole buffer that it arrived in
	}
	f, version := &frame.Frame{Command: head.Command, Headers: slices.Clone(head.Headers)}, w.version
	deferred := stored // a copy, so that only this path allocates
	b.Defer(func(t conn.Transport) error {
		write := func(converted []byte, err error) error {
			deferred.addConverted(f, converted, err)
			return t.WriteFrame(f.AppendHead(nil, version), f.Body, frameEnd)
		}
		if deferred.verbatim() {
			return write(deferred.data, nil)
		}
		return owner.Convert(deferred.form(), deferred.data, deferred.convert, write)
	})
}

func errorFrame(reason error, receipt string) *frame.Frame {
	text := conn.Shorten(reason.Error())
	f := frame.New(frame.Error, "message", text, headerContentType, "text/plain;charset=utf-8")
	if receipt != "" {
		f.Add("receipt-id", receipt)
	}
	f.Body = []byte(text)
	return f
}
