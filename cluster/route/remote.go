package route

import (
	"context"
	"net"
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// remoteStream is a stream to a leader on another node.
type remoteStream struct {
	*framer
	session state.SessionID
	lease   time.Duration
}

func attachRemote(ctx context.Context, socket net.Conn, a partition.Attachment) (stream, error) {
	s := &remoteStream{framer: newFramer(socket)}
	defer context.AfterFunc(ctx, s.Close)()
	r, err := s.ask(frameAttach, frameAttached, attachTimeout, func(dst []byte) []byte { return appendAttachment(dst, a) })
	if err == nil {
		if s.session, s.lease = state.SessionID(r.Word()), time.Duration(r.Int()); s.lease < time.Millisecond {
			r.Fail("the lease is too short")
		}
		err = r.Finish()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *remoteStream) Session() state.SessionID { return s.session }
func (s *remoteStream) Lease() time.Duration     { return s.lease }

// Submit sends a large request in parts, since the leader counts its memory only once it has read a frame.
func (s *remoteStream) Submit(request partition.Request) error {
	for n, size := 0, 0; n < len(request.Commands); n++ {
		if size >= partition.MaxCommandSize {
			part := partition.Request{First: request.First, Commands: request.Commands[:n], Confirmed: request.Confirmed, Version: request.Version}
			if err := s.submitPart(part); err != nil {
				return err
			}
			request.First, request.Commands, n, size = request.First+uint64(n), request.Commands[n:], 0, 0
		}
		size += len(request.Commands[n])
	}
	return s.submitPart(request)
}

func (s *remoteStream) submitPart(request partition.Request) error {
	return s.write(frameRequest, func(dst []byte) []byte { return appendRequest(dst, request) })
}

// Next relies on Close, not on its context, to end a wait.
func (s *remoteStream) Next(_ context.Context, events []partition.Event) ([]partition.Event, error) {
	switch kind, r, err := s.read(readTimeout); {
	case err != nil:
		return nil, err
	case kind == frameMark:
		return events[:0], s.write(frameMark, noPayload)
	case kind == frameEvents:
		events = readEvents(r, events[:0])
		return events, r.Err()
	default:
		return nil, wrongKind(kind, frameEvents)
	}
}

// ask sends a connection's first frame, and waits for the answer.
func (f *framer) ask(kind, answer byte, timeout time.Duration, fill func(dst []byte) []byte) (*codec.Reader, error) {
	if err := f.write(kind, fill); err != nil {
		return nil, err
	}
	return f.expect(answer, timeout)
}
