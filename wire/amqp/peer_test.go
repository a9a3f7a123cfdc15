package amqp

import (
	"bytes"
	"io"
	"math"
	"net"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/amqp/value"
)

// peer is a client that writes its own frames, on channel 0.
type peer struct {
	t    testing.TB
	conn net.Conn
	in   *frame.Reader
	// payload is that of the last frame. The counters are of the transfers and deliveries that it has sent.
	payload               []byte
	transfers, deliveries uint32
}

func (*peer) GrowBuffer(int) bool { return true }
func (*peer) Borrow(int) error    { return nil }

func (f *frontEnd) dial() *peer {
	f.t.Helper()
	conn, err := net.Dial("tcp", f.address)
	check(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	check(f.t, conn.SetDeadline(time.Now().Add(wait.Timeout)))
	p := &peer{t: f.t, conn: conn}
	p.in = frame.NewReader(conn, p, maxTransferSize)
	return p
}

func newOpen() *frame.Open {
	return &frame.Open{ContainerID: newName(), MaxFrameSize: math.MaxUint32, ChannelMax: math.MaxUint16}
}

// open returns the broker's open.
func (p *peer) open(request *frame.Open) *frame.Open {
	p.t.Helper()
	p.raw(frame.Header)
	p.post(request)
	p.header(frame.Header)
	return expect[*frame.Open](p)
}

// begin returns a peer with a session.
func (f *frontEnd) begin() *peer {
	f.t.Helper()
	p := f.dial()
	p.open(newOpen())
	p.post(&frame.Begin{IncomingWindow: 1 << 20, HandleMax: math.MaxUint32})
	expect[*frame.Begin](p)
	return p
}

func (p *peer) raw(data string) {
	p.t.Helper()
	_, err := io.WriteString(p.conn, data)
	check(p.t, err)
}

func (p *peer) post(bodies ...frame.Body) {
	p.t.Helper()
	var data []byte
	for _, body := range bodies {
		data = frame.Append(data, 0, body)
	}
	p.raw(string(data))
}

func (p *peer) header(want string) {
	p.t.Helper()
	if got, err := p.in.ReadHeader(); got != want {
		p.t.Fatalf("got the header %q, %v; want %q", got, err, want)
	}
}

// expect reads the next frame. It passes over heartbeats, and over flows unless it wants one.
func expect[B frame.Body](p *peer) B {
	p.t.Helper()
	for {
		f, err := p.in.Read()
		if check(p.t, err); len(f.Body) == 0 {
			continue
		}
		f.Body = bytes.Clone(f.Body)
		body, payload, err := new(frame.Decoder).Decode(f)
		check(p.t, err)
		got, wanted := body.(B)
		if p.payload = payload; wanted {
			return got
		} else if _, isFlow := body.(*frame.Flow); !isFlow {
			p.t.Fatalf("got %s %+v, want %T", frame.Name(body), body, got)
		}
	}
}

func (p *peer) condition(e *frame.Error, want string) {
	p.t.Helper()
	if e == nil && want != "" || e != nil && e.Condition != want {
		p.t.Fatalf("got %v, want %q", e, want)
	}
}

// closed expects a close with a condition, and then the end of the stream. It returns the error's info.
func (p *peer) closed(condition string) frame.Map {
	p.t.Helper()
	e := expect[*frame.Close](p).Error
	p.condition(e, condition)
	if p.ended(); e == nil {
		return nil
	}
	return e.Info
}

func (p *peer) ended() {
	p.t.Helper()
	if f, err := p.in.Read(); err == nil {
		p.t.Fatalf("got the frame %q, want the end", f.Body)
	}
	_ = p.conn.Close()
}

// produce attaches a sending link, and waits for its credit.
func (p *peer) produce(handle uint32, target frame.Terminus) {
	p.t.Helper()
	p.post(&frame.Attach{Name: newName(), Handle: handle, SenderMode: frame.Mixed, Target: &target, InitialDeliveryCount: frame.Some[uint32](0)})
	expect[*frame.Attach](p)
	expect[*frame.Flow](p)
}

func (p *peer) consume(handle uint32, name string, source *frame.Terminus) *frame.Attach {
	p.t.Helper()
	p.post(&frame.Attach{Name: name, Handle: handle, Receiver: true, Source: source})
	return expect[*frame.Attach](p)
}

// credit returns a flow that lets a link's delivery-count reach a limit.
func (p *peer) credit(handle, limit uint32) *frame.Flow {
	return &frame.Flow{IncomingWindow: 1 << 20, NextOutgoingID: p.transfers, Handle: frame.Some(handle), LinkCredit: frame.Some(limit)}
}

func text(body string) []byte { return value.AppendString(value.AppendDescriptor(nil, 0x77), body) }

// first returns the first transfer of a new delivery.
func (p *peer) first(handle uint32) frame.Transfer {
	p.deliveries++
	return frame.Transfer{Handle: handle, DeliveryID: frame.Some(p.deliveries - 1), DeliveryTag: []byte{1}}
}

func (p *peer) encode(t frame.Transfer, payload []byte) string {
	p.transfers++
	return string(append(t.Append(nil, 0, len(payload)), payload...))
}

func (p *peer) transfer(t frame.Transfer, payload []byte) { p.t.Helper(); p.raw(p.encode(t, payload)) }

// call sends a delivery, in a transaction unless that is nil, and returns its state.
func (p *peer) call(handle uint32, tx, payload []byte) frame.State {
	p.t.Helper()
	t := p.first(handle)
	t.State.Transaction = tx
	p.transfer(t, payload)
	return expect[*frame.Disposition](p).State
}

// receive expects a message in one frame, and returns its delivery's ID.
func (p *peer) receive(body string) uint32 {
	p.t.Helper()
	t := expect[*frame.Transfer](p)
	if !bytes.HasSuffix(p.payload, text(body)) {
		p.t.Fatalf("got %q, want %s", p.payload, body)
	}
	return t.DeliveryID.Value
}

func (p *peer) detach(handle uint32, closed bool, condition string) {
	p.t.Helper()
	p.post(&frame.Detach{Handle: handle, Closed: closed})
	p.condition(expect[*frame.Detach](p).Error, condition)
}
