package route

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

func appendPositions(dst []byte, list []partition.ConsumerPosition) []byte {
	dst = codec.AppendCount(dst, len(list))
	for _, p := range list {
		dst = codec.AppendUint(p.Append(codec.AppendUint(dst, p.Consumer)), p.Drain)
	}
	return dst
}

func readPositions(r *codec.Reader) (list []partition.ConsumerPosition) {
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		list = append(list, partition.ConsumerPosition{Consumer: r.Uint(), Position: state.ReadPosition(r), Drain: r.Uint()})
	}
	return list
}

func appendAttachment(dst []byte, a partition.Attachment) []byte {
	dst = codec.AppendWord(codec.AppendString(dst, a.Node), uint64(a.Session))
	return appendPositions(codec.AppendUint(dst, a.Confirmed), a.Received)
}

func readAttachment(r *codec.Reader) partition.Attachment {
	return partition.Attachment{
		Node: r.Text(), Session: state.SessionID(r.Word()), Confirmed: r.Uint(), Received: readPositions(r),
	}
}

func appendRequest(dst []byte, request partition.Request) []byte {
	dst = appendPositions(codec.AppendUint(codec.AppendUint(dst, request.First), request.Confirmed), request.Credits)
	dst = codec.AppendCount(append(dst, byte(request.Version)), len(request.Commands))
	for _, c := range request.Commands {
		dst = codec.AppendBytes(dst, c)
	}
	for _, w := range request.Waits {
		dst = w.Destination.Append(codec.AppendBool(codec.AppendUint(dst, w.ID), w.Cancel))
		dst = codec.AppendUint(codec.AppendUint(dst, w.Messages), w.Bytes)
	}
	return dst
}

func readRequest(r *codec.Reader) partition.Request {
	request := partition.Request{First: r.Uint(), Confirmed: r.Uint(), Credits: readPositions(r), Version: format.Version(r.Byte())}
	n := r.Count()
	if n > maxUnanswered {
		r.Fail("too many commands")
		return request
	}
	request.Commands = make([][]byte, n)
	for i := range request.Commands {
		request.Commands[i] = r.Bytes()
	}
	for r.Len() > 0 {
		request.Waits = append(request.Waits, partition.CapacityWait{
			ID: r.Uint(), Cancel: r.Bool(),
			CheckCapacity: state.CheckCapacity{Destination: message.ReadDestination(r), Messages: r.Uint(), Bytes: r.Uint()},
		})
	}
	return request
}

func appendEvents(dst []byte, events []partition.Event) []byte {
	for i := range events {
		e := &events[i]
		dst = append(dst, byte(e.Kind))
		switch e.Kind {
		case partition.ResultEvent:
			dst = e.Result.Append(codec.AppendUint(dst, e.Sequence))
		case partition.CapacityEvent:
			dst = codec.AppendUint(dst, e.Sequence)
		case partition.StuckEvent, partition.DrainedEvent:
			dst = codec.AppendUint(codec.AppendUint(dst, e.Consumer), e.Sequence)
		case partition.PositionEvent:
			dst = e.Position.Append(codec.AppendUint(dst, e.Consumer))
		case partition.DeliveryEvent:
			dst = e.Position.Append(codec.AppendUint(dst, e.Consumer))
			dst = codec.AppendUint(append(codec.AppendUint(dst, uint64(e.Deliveries)), byte(e.Suspicion)), uint64(e.Repeats))
			if e.Repeats == 0 {
				dst = codec.AppendBytes(appendBodyRef(dst, e.Body), e.Data)
			}
		}
	}
	return dst
}

func readEvents(r *codec.Reader, events []partition.Event) []partition.Event {
	for r.Len() > 0 {
		e := partition.Event{Kind: partition.EventKind(r.Byte())}
		switch e.Kind {
		case partition.ResultEvent:
			e.Sequence, e.Result = r.Uint(), state.ReadResult(r)
		case partition.CapacityEvent:
			e.Sequence = r.Uint()
		case partition.StuckEvent, partition.DrainedEvent:
			e.Consumer, e.Sequence = r.Uint(), r.Uint()
		case partition.PositionEvent:
			e.Consumer, e.Position = r.Uint(), state.ReadPosition(r)
		case partition.DeliveryEvent:
			e.Consumer, e.Position, e.Deliveries = r.Uint(), state.ReadPosition(r), r.Uint32()
			e.Suspicion, e.Repeats = state.Suspicion(r.Byte()), int(r.Uint32())
			readBody(r, &e, events)
		case partition.NoSpaceEvent, partition.SpaceEvent:
		default:
			r.Fail("unknown event")
		}
		events = append(events, e)
	}
	return events
}

// readBody reads a delivery's body, or takes it from one of the earlier events.
func readBody(r *codec.Reader, e *partition.Event, earlier []partition.Event) {
	switch {
	case e.Repeats == 0:
		if e.Body, e.Data = readBodyRef(r), r.Bytes(); len(e.Data) == 0 {
			e.Data = nil
		}
	case e.Repeats < 0 || e.Repeats > len(earlier):
		r.Fail("a delivery repeats a body that is not in its batch")
	default:
		same := &earlier[len(earlier)-e.Repeats]
		e.Body, e.Data = same.Body, same.Data
	}
}

func appendBodyRef(dst []byte, b partition.BodyRef) []byte {
	for _, n := range [...]uint64{b.First.Index, uint64(b.First.Offset), uint64(b.First.Length), uint64(b.Size), uint64(b.Unpacked)} {
		dst = codec.AppendUint(dst, n)
	}
	return codec.AppendBool(dst, b.Cold)
}

func readBodyRef(r *codec.Reader) partition.BodyRef {
	b := partition.BodyRef{
		First: state.Ref{Index: r.Uint(), Offset: r.Uint32(), Length: r.Uint32()}, Size: r.Uint32(), Unpacked: r.Uint32(), Cold: r.Bool(),
	}
	if max(b.Size, b.Unpacked) > maxFrame {
		r.Fail("a message is too large")
	}
	return b
}
