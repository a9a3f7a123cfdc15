package route

import (
	"context"
	"errors"
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
)

const (
	// fetchSockets is how many connections a session has for large messages. Results never travel on them.
	fetchSockets = 2
	// fetchBytes is where the answer to one frameFetch ends. Then another message has its turn on that connection.
	fetchBytes = 2 << 20
	// fetchIdleTimeout is how long a leader keeps such a connection while it is not used.
	fetchIdleTimeout = time.Minute
)

// Fetch fills data, which has the size of the stored form, with a message that was delivered to this session. It goes on
// through elections. It fails if ctx ends, or with partition.ErrBodyGone.
func (s *Session) Fetch(ctx context.Context, body partition.BodyRef, data []byte) error {
	retry := clock.Backoff(firstRetry, lastRetry)
	for done := 0; done < len(data); {
		n, err := s.fetcher.Load().fetchSome(ctx, body, done, data[done:])
		switch done += n; {
		case errors.Is(err, partition.ErrBodyGone):
			return err
		case ctx.Err() != nil, err != nil && !clock.Sleep(ctx, retry.NextBackOff()):
			return context.Cause(ctx)
		case err == nil:
			retry.Reset()
		}
	}
	return nil
}

// fetcher reads messages during one attachment to a leader.
type fetcher struct {
	attached context.Context
	config   Config
	leader   string
	session  state.SessionID
	// idle has the connections that are not in use. One that is not open is nil.
	idle chan *fetchSocket
}

// fetchSocket closes with its attachment.
type fetchSocket struct {
	*framer
	forget func() bool
}

func newFetcher(attached context.Context, c Config, leader string, session state.SessionID) *fetcher {
	f := &fetcher{attached: attached, config: c, leader: leader, session: session, idle: make(chan *fetchSocket, fetchSockets)}
	for range fetchSockets {
		f.idle <- nil
	}
	return f
}

// fetchSome reads parts of a message, from offset, into rest. It prefers this node's replica. n counts even after an error.
func (f *fetcher) fetchSome(ctx context.Context, body partition.BodyRef, offset int, rest []byte) (n int, err error) {
	if local, _ := f.config.Local(); local != nil {
		err = local.ReadPart(f.session, body, offset, func(part []byte) error { n = copy(rest, part); return nil })
		if err == nil || f.leader == f.config.Node {
			return n, err
		}
	}
	var socket *fetchSocket
	select {
	case socket = <-f.idle:
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	defer func() { f.idle <- socket }()
	if socket == nil {
		if socket, err = f.dial(ctx); err != nil {
			return 0, err
		}
	}
	n, err = socket.fetch(fetchRequest{session: f.session, body: body, offset: offset}, rest)
	if err != nil && !errors.Is(err, partition.ErrBodyGone) {
		socket.forget()
		socket.Close()
		socket = nil
	}
	return n, err
}

func (f *fetcher) dial(ctx context.Context) (*fetchSocket, error) {
	if err := f.attached.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, attachTimeout)
	defer cancel()
	defer context.AfterFunc(f.attached, cancel)()
	socket, err := f.config.Dial(ctx, f.leader)
	if err != nil {
		return nil, err
	}
	frames := newFramer(socket)
	return &fetchSocket{framer: frames, forget: context.AfterFunc(f.attached, frames.Close)}, nil
}

// fetchRequest asks for a message's parts from offset, until fetchBytes are passed or the message is complete.
type fetchRequest struct {
	session state.SessionID
	body    partition.BodyRef
	offset  int
}

func (q fetchRequest) answerBytes() int { return min(int(q.body.Size)-q.offset, fetchBytes) }

func appendFetch(dst []byte, q fetchRequest) []byte {
	return codec.AppendUint(appendBodyRef(codec.AppendWord(dst, uint64(q.session)), q.body), uint64(q.offset))
}

func readFetch(r *codec.Reader) fetchRequest {
	return fetchRequest{session: state.SessionID(r.Word()), body: readBodyRef(r), offset: int(r.Uint32())}
}

func (s *fetchSocket) fetch(q fetchRequest, rest []byte) (n int, _ error) {
	if err := s.write(frameFetch, func(dst []byte) []byte { return appendFetch(dst, q) }); err != nil {
		return 0, err
	}
	for n < q.answerBytes() {
		switch kind, part, err := s.readInto(rest[n:], readTimeout); {
		case err != nil:
			return n, err
		case kind != framePart:
			return n, wrongKind(kind, framePart)
		case part.Len() == 0:
			return n, partition.ErrBodyGone
		case part.Len() > len(rest)-n:
			return n, errors.New("a part is larger than the rest of its message")
		default:
			n += part.Len()
		}
	}
	return n, nil
}

// serveFetches answers a connection's requests, of which r is the first.
func serveFetches(p *partition.Partition, f *framer, r *codec.Reader) (err error) {
	for ; err == nil; r, err = f.expect(frameFetch, fetchIdleTimeout) {
		q, sent := readFetch(r), 0
		for err = r.Finish(); err == nil && sent < q.answerBytes(); {
			err = p.ReadPart(q.session, q.body, q.offset+sent, func(part []byte) error {
				sent += len(part)
				return f.write(framePart, func(dst []byte) []byte { return append(dst, part...) })
			})
		}
		if errors.Is(err, partition.ErrBodyGone) {
			err = f.write(framePart, noPayload)
		}
		if err != nil {
			break
		}
	}
	return err
}
