package state

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// Command is a request of one client connection. On the wire and on disk it is
// a kind byte, the connection's handle in its node session, and its fields.
type Command interface {
	kind() byte
	append(dst []byte) []byte
	read(r *codec.Reader)
	apply(s *State, call invocation) Result
}

// invocation says who runs a command and where its bytes end in the log.
type invocation struct {
	session *session
	handle  uint64
	conn    *connection
	end     Ref
}

// tail locates the last n bytes of the command.
func (call invocation) tail(n int) Ref {
	return Ref{Index: call.end.Index, Offset: call.end.Offset - uint32(n), Length: uint32(n)}
}

// Command kinds are stored on disk: only ever add to the end.
const (
	kindConnect byte = iota + 1
	kindDisconnect
	kindSend
	kindChunk
	kindConsume
	kindSubscribe
	kindCloseConsumer
	kindSettle
	kindLateAck
	kindUnsubscribe
	kindCreateTemporary
	kindDestroyTemporary
	kindProbe
	kindClaim
	kindRelease
	kindCommit
	kindPrepare
	kindDecide
	kindFinish
	kindForget
	kindResolve
	kindVerify
	kindEnlist
	kindConclude
	kindListPrepared
	kindRoom
	kindConfigure
	kindDelete
	kindRemove
	kindReset
	kindLookUp
	kindSteer
	kindSeal
	kindReject
	kindDemote
	kindCountDropped
	kindDecideSend
	kindRecall
	kindCancelJob
	kindWithdraw
	kindReassign
	kindEnd
)

var commandKinds = [kindEnd]func() Command{
	kindConnect:          func() Command { return new(Connect) },
	kindDisconnect:       func() Command { return new(Disconnect) },
	kindSend:             func() Command { return new(Send) },
	kindChunk:            func() Command { return new(Chunk) },
	kindConsume:          func() Command { return new(Consume) },
	kindSubscribe:        func() Command { return new(Subscribe) },
	kindCloseConsumer:    func() Command { return new(CloseConsumer) },
	kindSettle:           func() Command { return new(Settle) },
	kindLateAck:          func() Command { return new(LateAck) },
	kindUnsubscribe:      func() Command { return new(Unsubscribe) },
	kindCreateTemporary:  func() Command { return new(CreateTemporary) },
	kindDestroyTemporary: func() Command { return new(DestroyTemporary) },
	kindProbe:            func() Command { return new(Probe) },
	kindClaim:            func() Command { return new(Claim) },
	kindRelease:          func() Command { return new(Release) },
	kindCommit:           func() Command { return new(Commit) },
	kindPrepare:          func() Command { return new(Prepare) },
	kindDecide:           func() Command { return new(Decide) },
	kindFinish:           func() Command { return new(Finish) },
	kindForget:           func() Command { return new(Forget) },
	kindResolve:          func() Command { return new(Resolve) },
	kindVerify:           func() Command { return new(Verify) },
	kindEnlist:           func() Command { return new(Enlist) },
	kindConclude:         func() Command { return new(Conclude) },
	kindListPrepared:     func() Command { return new(ListPrepared) },
	kindRoom:             func() Command { return new(CheckCapacity) },
	kindConfigure:        func() Command { return new(Configure) },
	kindDelete:           func() Command { return new(Delete) },
	kindRemove:           func() Command { return new(Remove) },
	kindReset:            func() Command { return new(Reset) },
	kindLookUp:           func() Command { return new(LookUp) },
	kindSteer:            func() Command { return new(Retarget) },
	kindSeal:             func() Command { return new(Seal) },
	kindReject:           func() Command { return new(Reject) },
	kindDemote:           func() Command { return new(Demote) },
	kindCountDropped:     func() Command { return new(CountDropped) },
	kindDecideSend:       func() Command { return new(DecideSend) },
	kindRecall:           func() Command { return new(LookUpSends) },
	kindCancelJob:        func() Command { return new(CancelJob) },
	kindWithdraw:         func() Command { return new(Withdraw) },
	kindReassign:         func() Command { return new(Reassign) },
}

// AppendCommand appends the encoding of a connection's command.
func AppendCommand(dst []byte, handle uint64, c Command) []byte {
	return c.append(codec.AppendUint(append(dst, c.kind()), handle))
}

// DecodeCommand reverses AppendCommand. The command may alias data.
func DecodeCommand(data []byte) (handle uint64, c Command, err error) {
	return decodeCommand(data, format.Latest)
}

func decodeCommand(data []byte, version format.Version) (handle uint64, c Command, err error) {
	r := codec.NewReader(data)
	r.SetVersion(version)
	kind := r.Byte()
	if kind < kindConnect || kind >= kindEnd {
		return 0, nil, fmt.Errorf("%w: unknown command %d", codec.ErrMalformed, kind)
	}
	handle, c = r.Uint(), commandKinds[kind]()
	c.read(r)
	return handle, c, r.Finish()
}

// appendList is codec.AppendList for items that have an append method.
func appendList[T any](dst []byte, list []T, appendOne func(T, []byte) []byte) []byte {
	dst = codec.AppendCount(dst, len(list))
	for _, item := range list {
		dst = appendOne(item, dst)
	}
	return dst
}

func appendPartition(id uint32, dst []byte) []byte { return codec.AppendUint(dst, uint64(id)) }
func appendWord(word uint64, dst []byte) []byte    { return codec.AppendWord(dst, word) }
func appendText(text string, dst []byte) []byte    { return codec.AppendString(dst, text) }

func appendDestination(dst []byte, d message.Destination) []byte {
	return codec.AppendString(append(dst, byte(d.Kind)), d.Name)
}

func readDestination(r *codec.Reader) message.Destination { return rereadDestination(r, "") }

// rereadDestination allocates nothing if the name is the likely one.
func rereadDestination(r *codec.Reader, likely string) message.Destination {
	d := message.Destination{Kind: message.DestinationKind(r.Byte()), Name: likely}
	if name := r.Bytes(); string(name) != likely {
		d.Name = string(name)
	}
	if d.Kind != message.Queue && d.Kind != message.Topic {
		r.Fail("unknown kind of destination")
	}
	return d
}

// Range is the numbers from First to Last, both included.
type Range struct{ First, Last uint64 }

func (g Range) append(dst []byte) []byte {
	return codec.AppendUint(codec.AppendUint(dst, g.First), g.Last-g.First)
}

func readRange(r *codec.Reader) Range {
	first := r.Uint()
	g := Range{First: first, Last: first + r.Uint()}
	if g.Last < g.First {
		r.Fail("range overflows")
	}
	return g
}

// Extend adds n to a list of ranges, merging it into the last where it can.
func Extend(ranges []Range, n uint64) []Range {
	return extendBy(ranges, Range{First: n, Last: n})
}

func extendBy(ranges []Range, g Range) []Range {
	if last := len(ranges) - 1; last >= 0 && g.First > 0 && ranges[last].Last == g.First-1 {
		ranges[last].Last = g.Last
		return ranges
	}
	return append(ranges, g)
}
