package route

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition"
)

// A frame is a 32-bit length, a kind and a payload. A connection begins with frameAttach, frameFindLeader or
// frameFetch. A change that older nodes cannot read takes a new kind.
const (
	frameAttach byte = iota + 1
	frameAttached
	frameRequest
	frameEvents // without events, it is the answer to a heartbeat
	frameFailure
	frameFindLeader // answered by frameLeading once the replica leads
	frameLeading
	frameMark  // follows each partition.BatchBytes of deliveries, and the node sends it back when it has read that far
	frameFetch // answered by frameParts
	framePart  // without data, it says that the message has gone
)

const (
	frameHeader = 5
	// maxFrame holds any request or batch, and the attachment of a node with millions of consumers.
	maxFrame = message.MaxBodySize + 8<<20
	// ioStep is how many bytes of a large frame must pass within one readTimeout.
	ioStep = 1 << 20
)

var frameBuffers = sync.Pool{New: func() any { return new([]byte) }}

// framer reads frames from one goroutine and writes them from any.
type framer struct {
	socket net.Conn
	in     *bufio.Reader
	out    sync.Mutex
}

func newFramer(socket net.Conn) *framer {
	return &framer{socket: socket, in: bufio.NewReaderSize(socket, 8<<10)}
}

func (f *framer) Close() { _ = f.socket.Close() }

// write sends one frame, whose payload fill appends.
func (f *framer) write(kind byte, fill func(dst []byte) []byte) error {
	buffer := frameBuffers.Get().(*[]byte)
	frame := fill(append((*buffer)[:0], 0, 0, 0, 0, kind))
	if cap(frame) <= 2*partition.Window {
		*buffer = frame
	}
	defer frameBuffers.Put(buffer)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-frameHeader))

	f.out.Lock()
	defer f.out.Unlock()
	for len(frame) > 0 {
		_ = f.socket.SetWriteDeadline(time.Now().Add(readTimeout)) // a dead socket fails the write too
		n, err := f.socket.Write(frame[:min(len(frame), ioStep)])
		if err != nil {
			return err
		}
		frame = frame[n:]
	}
	return nil
}

// read waits up to timeout for the next frame. Its payload is never reused. A failure frame is returned as the
// error that it describes.
func (f *framer) read(timeout time.Duration) (kind byte, payload *codec.Reader, err error) {
	return f.readInto(nil, timeout)
}

// readInto is read, but puts the payload at the start of buffer if it fits.
func (f *framer) readInto(buffer []byte, timeout time.Duration) (kind byte, payload *codec.Reader, err error) {
	var header [frameHeader]byte
	_ = f.socket.SetReadDeadline(time.Now().Add(timeout))
	if _, err := io.ReadFull(f.in, header[:]); err != nil {
		return 0, nil, err
	}
	size := int(binary.BigEndian.Uint32(header[:]))
	if size > maxFrame {
		return 0, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, maxFrame)
	}
	if size > len(buffer) {
		buffer = make([]byte, size)
	}
	data := buffer[:size]
	for at := 0; at < size; at += ioStep {
		if at > 0 {
			_ = f.socket.SetReadDeadline(time.Now().Add(readTimeout))
		}
		if _, err := io.ReadFull(f.in, data[at:min(at+ioStep, size)]); err != nil {
			return 0, nil, err
		}
	}
	if header[4] == frameFailure {
		return 0, nil, readFailure(codec.NewReader(data))
	}
	return header[4], codec.NewReader(data), nil
}

// expect is read for when only one kind makes sense.
func (f *framer) expect(want byte, timeout time.Duration) (*codec.Reader, error) {
	kind, payload, err := f.read(timeout)
	if err == nil && kind != want {
		return nil, wrongKind(kind, want)
	}
	return payload, err
}

func wrongKind(got, want byte) error {
	return fmt.Errorf("got a frame of kind %d, expected %d", got, want)
}

// fail tells the other side why the connection ends, if it is still reading. Only a lost session makes that side
// do anything but try again.
func (f *framer) fail(cause error) {
	lost := errors.Is(cause, partition.ErrSessionLost)
	_ = f.write(frameFailure, func(dst []byte) []byte { return codec.AppendString(codec.AppendBool(dst, lost), cause.Error()) })
}

func readFailure(r *codec.Reader) error {
	if lost := r.Bool(); lost {
		return partition.ErrSessionLost
	}
	return fmt.Errorf("the other node says: %q", r.Text())
}
