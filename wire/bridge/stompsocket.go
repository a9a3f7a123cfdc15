package bridge

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/bridge/dialect"
	"github.com/quoratemq/quorate/wire/bridge/provider"
	"github.com/quoratemq/quorate/wire/stomp"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	connectTimeout = 5 * time.Second
	// missedBeats is how many heart-beats may be missed before a socket counts as broken.
	missedBeats = 3
	pingName    = "ping"
	// windowBytes bounds the messages that wait in a socket. A larger message waits there alone.
	windowBytes = 2 * batchBytes
)

// errNUL means that a text was sent without its length, and was truncated.
var errNUL = errors.New("its body has a NUL, at which this broker's STOMP cuts it short")

// stompError is an ERROR frame, after which its connection is of no more use.
type stompError struct{ text, receipt string }

func (e *stompError) Error() string { return e.text }

func errorIn(f *frame.Frame) *stompError {
	// RabbitMQ explains in the body, where the Java brokers repeat the message and add a stack trace.
	text := f.Get("message")
	if detail, _, _ := strings.Cut(string(f.Body), "\n"); text == "" || !strings.Contains(detail, text) && !strings.Contains(detail, "Exception") {
		text = strings.Trim(text+": "+detail, ": ")
	}
	return &stompError{fmt.Sprintf("the broker answered %.384q", text), f.Get("receipt-id")}
}

// stompSocket is the client side of one STOMP connection.
type stompSocket struct {
	conn    net.Conn
	reader  *frame.Reader
	product dialect.Product
	// clusterID is empty unless the broker is Quorate.
	clusterID string
	silence   time.Duration // how long the broker may be silent; zero for ever

	writing sync.Mutex
	out     *bufio.Writer

	// messages is closed after the last frame that could be read, and fault is set before that. The connection stays
	// open for the ACKs of those frames, if the broker allows it.
	messages chan *frame.Frame
	stopped  chan struct{} // closed with messages
	fault    error
	window   *semaphore.Weighted // the bytes in messages
	// dropMessages ends accepting. All further messages then stay unacknowledged, so that the receipts behind them are read.
	accepting    context.Context
	dropMessages context.CancelFunc

	receipts chan string
	calls    int
	// ping makes keepAlive ask the broker for a receipt.
	ping chan struct{}

	// alive ends with the connection.
	alive   context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
}

func openSTOMPSocket(ctx context.Context, a provider.STOMPAddress, secure *tls.Config, connect *frame.Frame) (*stompSocket, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", a.HostPort())
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	s := &stompSocket{
		conn: conn, messages: make(chan *frame.Frame, batchMessages), stopped: make(chan struct{}), window: semaphore.NewWeighted(windowBytes),
		receipts: make(chan string, 2*batchMessages), ping: make(chan struct{}, 1),
	}
	if a.Secure {
		s.conn = tls.Client(conn, secure)
	}
	s.reader, s.out = frame.NewReader(s, stomp.ClientLimits()), bufio.NewWriterSize(s.conn, 64<<10)
	beat, err := s.login(connect)
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%s: %w", a.HostPort(), err)
	}
	s.alive, s.end = context.WithCancelCause(context.Background())
	s.accepting, s.dropMessages = context.WithCancel(s.alive)
	context.AfterFunc(s.alive, func() { _ = conn.Close() })
	s.running.Go(s.read)
	s.running.Go(func() { s.keepAlive(beat) })
	return s, nil
}

// login sends CONNECT, and returns how often the broker wants a heart-beat.
func (s *stompSocket) login(connect *frame.Frame) (time.Duration, error) {
	millis := strconv.FormatInt(pingInterval.Milliseconds(), 10)
	connect.Add("accept-version", "1.2,1.1,1.0") // OpenMQ takes the first that it knows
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
	s.product, s.clusterID = dialect.Recognize(answer.Get("server")), answer.Get("quorate-cluster")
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

// Read reads from the socket, and fails if the broker has been silent for too long.
func (s *stompSocket) Read(p []byte) (int, error) {
	if s.silence > 0 {
		_ = s.conn.SetReadDeadline(time.Now().Add(s.silence)) // the read reports a closed socket
	}
	return s.conn.Read(p)
}

func (s *stompSocket) read() {
	s.fault = s.readFrames()
	close(s.stopped)
	close(s.messages)
	if isProtocolError(s.fault) {
		_, _ = io.Copy(io.Discard, s) // keeps the connection open for ACKs; the fault remains the reported cause
	}
	s.end(s.fault)
}

// isProtocolError reports whether err is about what a broker has sent, and not about a broken connection.
func isProtocolError(err error) bool {
	_, answer := errors.AsType[*stompError](err)
	return answer || errors.Is(err, errIncomplete)
}

// readFrames reads until an error. A MESSAGE without a length may have been truncated at a NUL in its body. So it is
// passed on only after a valid frame has followed it, which the rest of a body would not be.
func (s *stompSocket) readFrames() error {
	var maybeTruncated *frame.Frame
	for pinged := false; ; {
		f := new(frame.Frame)
		switch err := s.reader.Read(f); {
		case errors.Is(err, frame.ErrMalformed) && maybeTruncated != nil && f.Command == "":
			return incomplete(maybeTruncated, errNUL)
		case errors.Is(err, frame.ErrMalformed) || errors.Is(err, frame.ErrTooLarge):
			s.enqueue(maybeTruncated)
			return incomplete(f, err)
		case err != nil:
			return fmt.Errorf("the connection broke: %w", err)
		}
		f.Body = bytes.Clone(f.Body)
		s.enqueue(maybeTruncated)
		maybeTruncated = nil
		switch _, sized := f.Lookup(frame.ContentLength); {
		case f.Command == frame.Receipt && f.Get("receipt-id") == pingName:
			pinged = false
		case f.Command == frame.Receipt:
			watch.Offer(s.receipts, f.Get("receipt-id")) // if it is full, nobody asked for so many
		case f.Command != frame.Message:
			return errorIn(f)
		case sized || !s.product.CutsAtNUL():
			s.enqueue(f)
		default:
			if maybeTruncated = f; !pinged {
				pinged = true
				watch.Wake(s.ping)
			}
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

// enqueue queues a MESSAGE. It blocks the reader while too many wait, since a broker may ignore the prefetch limit.
func (s *stompSocket) enqueue(f *frame.Frame) {
	if f == nil || s.window.Acquire(s.accepting, int64(min(frameSize(f), windowBytes))) != nil {
		return
	}
	select {
	case s.messages <- f:
	case <-s.accepting.Done():
	}
}

// dequeued accounts for a frame that was taken from messages, and returns its size.
func (s *stompSocket) dequeued(f *frame.Frame) int {
	size := frameSize(f)
	s.window.Release(int64(min(size, windowBytes)))
	return size
}

// keepAlive writes the heart-beats and the pings. The reader reports a broken socket.
func (s *stompSocket) keepAlive(interval time.Duration) {
	beats := time.Tick(interval) // nil if the broker wants none
	for {
		select {
		case <-beats:
			_ = s.writeBytes([]byte(frame.HeartBeat), true)
		case <-s.ping: // STOMP has no ping, but an empty transaction changes nothing
			_ = s.write(frame.New(frame.Begin, "transaction", pingName), false)
			_ = s.write(frame.New(frame.Abort, "transaction", pingName, "receipt", pingName), true)
		case <-s.alive.Done():
			return
		}
	}
}

// write gives a body its length only if the frame has that header, since JMS brokers tell bytes from text by it.
func (s *stompSocket) write(f *frame.Frame, flush bool) error {
	if _, sized := f.Lookup(frame.ContentLength); sized {
		return s.writeBytes(f.Append(nil, s.reader.Version), flush)
	}
	head := frame.Frame{Command: f.Command, Headers: f.Headers}
	return s.writeBytes(append(append(head.AppendHead(nil, s.reader.Version), f.Body...), 0), flush)
}

func (s *stompSocket) writeBytes(data []byte, flush bool) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.conn.SetWriteDeadline(time.Now().Add(stepTimeout)) // the write reports a closed socket
	_, err := s.out.Write(data)
	if flush {
		err = s.out.Flush()
	}
	return err
}

// call sends frames and waits for the receipt of each. With an error it returns which frame
// that is about: the one that an ERROR names, or else the first without a receipt.
func (s *stompSocket) call(ctx context.Context, frames ...*frame.Frame) (failed int, err error) {
	// A broker that has stopped reading would block the writes.
	defer context.AfterFunc(ctx, func() { s.end(context.Cause(ctx)) })()
	awaited := make(map[string]int, len(frames))
	for i, f := range frames {
		s.calls++
		receipt := strconv.Itoa(s.calls)
		awaited[receipt] = i
		f.Add("receipt", receipt)
		err = s.write(f, i == len(frames)-1) // the writer keeps its first error
	}
	if err != nil { // an ERROR that explains it may be on its way
		defer time.AfterFunc(closeTimeout, func() { s.end(errors.New("the broker does not read")) }).Stop()
	}
	for stopped := false; len(awaited) > 0 && (!stopped || len(s.receipts) > 0); {
		select {
		case receipt := <-s.receipts:
			delete(awaited, receipt)
		case <-s.stopped:
			stopped = true
		}
	}
	if len(awaited) == 0 {
		return 0, nil
	}
	failed = slices.Min(slices.Collect(maps.Values(awaited)))
	answer, ok := errors.AsType[*stompError](s.fault)
	if !ok {
		return failed, cmp.Or(context.Cause(s.alive), s.fault)
	}
	if named, ok := awaited[answer.receipt]; ok {
		failed = named
	}
	return failed, answer
}

// close sends DISCONNECT and waits for its receipt, so that the broker applies the acknowledgements before it.
func (s *stompSocket) close() {
	ctx, cancel := context.WithTimeout(s.alive, closeTimeout)
	defer cancel()
	s.dropMessages()
	if _, err := s.call(ctx, frame.New(frame.Disconnect)); err != nil {
		<-ctx.Done() // no receipt can be read, but the broker closes the connection. At worst some messages come again
	}
	s.end(net.ErrClosed)
	s.running.Wait()
}
