package amqp

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/internal/conn"
)

// output queues frames on a connection. Its methods never block. They need connection.mu, except for those that close.
type output struct {
	*conn.Conn
	// maxFrameSize is the client's limit. It does not change once opened is set.
	maxFrameSize int
	opened       atomic.Bool // the open frame has been queued

	// run is set while the last frame that was queued is an acceptance, which the next may extend.
	run acceptedRun
}

// acceptedRun is a disposition for a range of deliveries, and its place in a batch.
type acceptedRun struct {
	channel     uint16
	first, last uint32
	start, end  int
}

// sendHeader sends a protocol header, which on a WebSocket must be a message of its own.
func (o *output) sendHeader(header string) {
	o.Send(func(b *conn.Batch) {
		b.Defer(func(t conn.Transport) error {
			_, err := t.Write([]byte(header))
			return err
		})
	})
}

// send queues a frame. One that is too large for the client closes the connection.
func (o *output) send(channel uint16, body frame.Body) {
	data := frame.Append(nil, channel, body)
	if len(data) > o.maxFrameSize {
		o.closeNow(frame.Errorf(frame.FrameSizeTooSmall, "%s needs a frame of %d bytes", frame.Name(body), len(data)))
		return
	}
	o.sendEncoded(func(b *conn.Batch) { b.Data = append(b.Data, data...) })
}

func (o *output) sendEncoded(encode conn.Encoder) {
	o.run.end = 0
	o.Send(encode)
}

func (o *output) deliver(size int, encode conn.Encoder) {
	o.run.end = 0
	o.Deliver(size, encode)
}

// replyAccepted answers a request by settling a delivery as accepted.
// If the disposition of the delivery before it is still unwritten, it extends that.
func (o *output) replyAccepted(channel uint16, id uint32) {
	o.Reply(0, func(b *conn.Batch) {
		// In a new batch there is at most a heartbeat, which is shorter than any disposition.
		r := &o.run
		if r.end == 0 || r.end != len(b.Data) || r.channel != channel || r.last+1 != id || id == 0 {
			*r = acceptedRun{channel: channel, first: id, start: len(b.Data)}
		}
		d := frame.Disposition{Receiver: true, First: r.first, Last: id, Settled: true, State: frame.State{Outcome: frame.Accepted}}
		b.Data = d.Append(b.Data[:r.start], channel)
		r.last, r.end = id, len(b.Data)
	})
}

// fit returns an error with a description that leaves room for the rest of its frame.
func (o *output) fit(e *frame.Error) *frame.Error {
	if e == nil {
		return nil
	}
	short := *e
	short.Description = conn.Shorten(e.Description)
	if room := max(o.maxFrameSize-frame.MinSize/2-len(e.Info.Append(nil)), 0); len(short.Description) > room {
		short.Description = strings.ToValidUTF8(short.Description[:room], "")
	}
	return &short
}

// closing returns the connection's last frame. A client that has had no open gets none.
func (o *output) closing(e *frame.Error) conn.Encoder {
	return func(b *conn.Batch) {
		if o.opened.Load() {
			b.Data = frame.Append(b.Data, 0, &frame.Close{Error: o.fit(e)})
		}
	}
}

// dismiss sends the client away. It logs nothing: clients retry all through an outage, which the node logs once.
func (o *output) dismiss(reason *frame.Error, grace time.Duration) {
	o.Dismiss(o.closing(reason), grace)
}

// closeNow closes the connection for a fault of the client's.
func (o *output) closeNow(fault *frame.Error) {
	o.Logger.Warn("closing connection", "error", conn.Shorten(fault.Error()))
	o.CloseNow(o.closing(fault))
}
