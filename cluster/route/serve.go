package route

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/watch"
)

// Serve answers another node's Session on behalf of this node's replica. It blocks until the connection ends,
// and closes the socket.
func Serve(p *partition.Partition, socket net.Conn) {
	f := newFramer(socket)
	defer f.Close()
	kind, r, err := f.read(attachTimeout)
	switch {
	case err != nil:
	case kind == frameAttach:
		err = serveStream(p, f, r)
	case kind == frameFindLeader:
		err = serveFindLeader(p, f)
	case kind == frameFetch:
		err = serveFetches(p, f, r)
	default:
		err = fmt.Errorf("a connection cannot begin with a frame of kind %d", kind)
	}
	if err != nil {
		f.fail(err)
	}
}

func serveStream(p *partition.Partition, f *framer, r *codec.Reader) error {
	a := readAttachment(r)
	if err := r.Finish(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), attachTimeout)
	defer cancel()
	s, err := p.Attach(ctx, a)
	if err != nil {
		return err
	}
	defer s.Close()
	err = f.write(frameAttached, func(dst []byte) []byte {
		return codec.AppendInt(codec.AppendWord(dst, uint64(s.Session())), int64(s.Lease()))
	})
	if err != nil {
		return err
	}

	var writer sync.WaitGroup
	writer.Go(func() {
		// The node learns why from the last frame, and closing ends relayRequests.
		f.fail(relayEvents(s, f))
		f.Close()
	})
	heard := make(chan struct{}, 1)
	writer.Go(func() { answerHeartbeats(f, heard) })
	err = relayRequests(f, s, heard)
	close(heard)
	s.Close()
	writer.Wait()
	return err
}

// relayRequests never writes, so deliveries that are being written delay neither the node's commands nor
// the renewal of its lease.
func relayRequests(f *framer, s *partition.Stream, heard chan<- struct{}) error {
	var answered time.Time
	inbox := s.RemoteInbox()
	defer inbox.Close()
	for {
		kind, r, err := f.read(readTimeout)
		switch {
		case err != nil:
			return err
		case kind == frameMark:
			s.AddUnread(-1)
			continue
		case kind != frameRequest:
			return wrongKind(kind, frameRequest)
		}
		request := readRequest(r)
		if err := r.Finish(); err != nil {
			return err
		}
		size := request.Size()
		if err := s.Submit(request); err != nil {
			return err
		}
		if now := time.Now(); now.Sub(answered) > heartbeat/2 {
			answered = now
			watch.Wake(heard)
		}
		inbox.Submitted(size)
	}
}

// answerHeartbeats keeps a slow commit from looking like a dead leader.
func answerHeartbeats(f *framer, heard <-chan struct{}) {
	for range heard {
		if f.write(frameEvents, noPayload) != nil {
			f.Close() // part of the frame may have gone
			return
		}
	}
}

func relayEvents(s *partition.Stream, f *framer) error {
	var events []partition.Event
	for unmarked := 0; ; clear(events) {
		var err error
		if events, err = s.Next(context.Background(), events); err != nil {
			return err
		}
		if err := f.write(frameEvents, func(dst []byte) []byte { return appendEvents(dst, events) }); err != nil {
			return err
		}
		for i := range events {
			unmarked += partition.EventBytes + len(events[i].Data)
		}
		if unmarked >= partition.BatchBytes {
			unmarked = 0
			s.AddUnread(1)
			if err := f.write(frameMark, noPayload); err != nil {
				return err
			}
		}
	}
}
