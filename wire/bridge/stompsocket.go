package bridge

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/bridge/provider"
	"github.com/quoratemq/quorate/wire/stomp"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	connectTime = 5 * time.Second
	// missedBeats is how many heart-beats may be missed before a socket counts as broken.
	missedBeats = 3
)

// stompError is an ERROR frame, which ends its connection.
type stompError struct{ text, receipt string }

func (e *stompError) Error() string { return e.text }

func errorIn(f *frame.Frame) *stompError {
	text := f.Get("message")
	if text == "" {
		text = string(f.Body)
	}
	return &stompError{fmt.Sprintf("the broker answered %.256q", text), f.Get("receipt-id")}
}

// stompSocket is one STOMP connection, as its client.
type stompSocket struct {
	conn    net.Conn
	reader  *frame.Reader
	silence time.Duration // how long the broker may be silent; zero for ever

	writing sync.Mutex
	out     *bufio.Writer

	messages chan *frame.Frame
	held     atomic.Int64 // the bytes in messages
	room     chan struct{}
	// awaited is the receipt whose arrival confirmed hears of.
	awaited   atomic.Pointer[string]
	confirmed chan struct{}
	receipts  int

	// alive ends with the reader, whose error is the cause.
	alive   context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
}

func openSTOMPSocket(ctx context.Context, a provider.STOMPAddress, secure *tls.Config, connect *frame.Frame) (*stompSocket, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", a.HostPort())
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	s := &stompSocket{
		conn: conn, messages: make(chan *frame.Frame, batchMessages), room: make(chan struct{}, 1), confirmed: make(chan struct{}, 1),
	}
	if a.Secure {
		s.conn = tls.Client(conn, secure)
	}
	s.reader, s.out = frame.NewReader(s, stomp.ClientLimits()), bufio.NewWriterSize(s.conn, 64<<10)
	beat, err := s.greet(connect)
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%s: %w", a.HostPort(), err)
	}
	s.alive, s.end = context.WithCancelCause(context.Background())
	context.AfterFunc(s.alive, func() { _ = conn.Close() })
	s.running.Go(func() { s.end(s.readFrames()) })
	if beat > 0 {
		s.running.Go(func() { s.beat(beat) })
	}
	return s, nil
}

// greet logs in, and returns how often the broker wants a heart-beat.
func (s *stompSocket) greet(connect *frame.Frame) (time.Duration, error) {
	millis := strconv.FormatInt(pingInterval.Milliseconds(), 10)
	connect.Add("accept-version", frame.Versions)
	connect.Add("heart-beat", millis+","+millis)
	var answer frame.Frame
	if err := s.write(connect, true); err != nil {
		return 0, err
	}
	if err := s.reader.Read(&answer); err != nil {
		return 0, err
	}
	if answer.Command != frame.Connected {
		return 0, errorIn(&answer)
	}
	s.reader.Version, _ = frame.Negotiate(answer.Get("version"))
	sends, wants, _ := strings.Cut(answer.Get("heart-beat"), ",")
	s.silence = missedBeats * agreedBeat(sends)
	return agreedBeat(wants), nil
}

func agreedBeat(millis string) time.Duration {
	if n, _ := strconv.ParseInt(strings.TrimSpace(millis), 10, 32); n > 0 {
		return max(time.Duration(n)*time.Millisecond, pingInterval)
	}
	return 0
}

// Read is the socket's, with a limit on silence.
func (s *stompSocket) Read(p []byte) (int, error) {
	if s.silence > 0 {
		_ = s.conn.SetReadDeadline(time.Now().Add(s.silence)) // the read reports a closed socket
	}
	return s.conn.Read(p)
}

func (s *stompSocket) readFrames() error {
	for {
		f := new(frame.Frame)
		if err := s.reader.Read(f); err != nil {
			return fmt.Errorf("the connection broke: %w", err)
		}
		switch f.Command {
		case frame.Receipt:
			if awaited := s.awaited.Load(); awaited != nil && *awaited == f.Get("receipt-id") {
				notify(s.confirmed)
			}
		case frame.Message:
			if err := s.hold(f); err != nil {
				return err
			}
		default:
			return errorIn(f)
		}
	}
}

func frameSize(f *frame.Frame) int {
	size := len(f.Body)
	for _, h := range f.Headers {
		size += len(h.Name) + len(h.Value)
	}
	return size
}

// hold queues a MESSAGE, and stops reading while too many wait, whatever the broker makes of the prefetch.
func (s *stompSocket) hold(f *frame.Frame) error {
	f.Body = bytes.Clone(f.Body)
	s.held.Add(int64(frameSize(f)))
	select {
	case s.messages <- f:
	case <-s.alive.Done():
	}
	for s.held.Load() > 2*batchBytes && s.alive.Err() == nil {
		select {
		case <-s.room:
		case <-s.alive.Done():
		}
	}
	return context.Cause(s.alive)
}

// taken makes room for the frames behind one that has left messages.
func (s *stompSocket) taken(f *frame.Frame) {
	s.held.Add(-int64(frameSize(f)))
	notify(s.room)
}

func (s *stompSocket) beat(interval time.Duration) {
	for clock.Sleep(s.alive, interval) {
		_ = s.writeBytes([]byte(frame.HeartBeat), true) // the reader reports a broken socket
	}
}

func (s *stompSocket) write(f *frame.Frame, flush bool) error {
	return s.writeBytes(f.Append(nil, s.reader.Version), flush)
}

func (s *stompSocket) writeBytes(data []byte, flush bool) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.conn.SetWriteDeadline(time.Now().Add(stepTime)) // the write reports a closed socket
	_, err := s.out.Write(data)
	if flush {
		err = s.out.Flush()
	}
	return err
}

// call sends a frame and waits for its receipt. After a failed write too it
// waits, since an ERROR that explains it may be on its way.
func (s *stompSocket) call(ctx context.Context, f *frame.Frame) error {
	s.receipts++
	receipt := "call-" + strconv.Itoa(s.receipts)
	s.awaited.Store(&receipt)
	f.Add("receipt", receipt)
	if s.write(f, true) != nil {
		defer time.AfterFunc(closeTime, func() { s.end(errors.New("the broker does not read")) }).Stop()
	}
	select {
	case <-s.confirmed:
		return nil
	case <-s.alive.Done():
	case <-ctx.Done():
	}
	if s.alive.Err() != nil {
		return context.Cause(s.alive)
	}
	return context.Cause(ctx)
}

// close says goodbye, which lets the broker apply the acknowledgements before it.
func (s *stompSocket) close() {
	defer time.AfterFunc(closeTime, func() { s.end(net.ErrClosed) }).Stop()
	if s.alive.Err() == nil {
		_ = s.call(s.alive, frame.New(frame.Disconnect)) // at worst some messages come again
	}
	s.end(net.ErrClosed)
	s.running.Wait()
}
