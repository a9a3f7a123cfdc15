package cluster

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/fsm/state"
)

func (q request) encode() []byte {
	dst := codec.AppendUint(codec.AppendUint([]byte{byte(q.kind)}, q.version), q.revision)
	switch q.kind {
	case createDestination, autoCreate:
		dst = meta.AppendDestination(dst, q.destination)
	case describeNode:
		dst = meta.AppendMember(dst, q.member)
	case runTask, askNode, tryDirectory, takeNews, editCatalog:
		dst = codec.AppendBytes(codec.AppendString(codec.AppendUint(dst, uint64(q.partition)), q.name), q.payload)
	case takeStep:
		dst = codec.AppendUint(codec.AppendUint(dst, uint64(q.partition)), q.basis)
		dst = meta.AppendReplicaID(append(dst, byte(q.step.Action)), q.step.Replica)
	case obeyOrder:
		o := q.order
		dst = codec.AppendString(codec.AppendString(append(dst, byte(o.verb)), o.node), o.partition)
		dst = codec.AppendList(codec.AppendInt(dst, int64(o.count)), o.allowed, codec.AppendString)
		dst = codec.AppendString(dst, o.directory)
	}
	return dst
}

// decodeRequest refuses what would become an entry that replicas cannot decode, and so stop them all.
func decodeRequest(data []byte) (request, error) {
	r := codec.NewReader(data)
	q := request{kind: requestKind(r.Byte()), version: r.Uint(), revision: r.Uint()}
	switch q.kind {
	case createDestination, autoCreate:
		if q.destination = meta.ReadDestination(r); len(q.destination.Name) > message.MaxNameSize {
			r.Fail("name too long")
		}
	case describeNode:
		q.member = meta.ReadMember(r)
	case runTask, askNode, tryDirectory, takeNews, editCatalog:
		q.partition, q.name, q.payload = r.Uint32(), r.Text(), r.Bytes()
	case takeStep:
		q.partition, q.basis = r.Uint32(), r.Uint()
		q.step = placement.Step{Action: placement.Action(r.Byte()), Replica: meta.ReadReplicaID(r)}
	case obeyOrder:
		q.order = order{verb: verb(r.Byte()), node: r.Text(), partition: r.Text(), count: int(r.Int()), allowed: codec.ReadList(r, (*codec.Reader).Text)}
		q.order.directory = r.Text()
	}
	return q, r.Err()
}

func (p *reply) encode() []byte {
	dst := codec.AppendString([]byte{byte(p.outcome)}, p.reason)
	if dst = codec.AppendBool(dst, p.layout != nil); p.layout != nil {
		dst = p.layout.Append(append(dst, byte(p.layout.Format())), p.layout.Format())
	}
	dst = codec.AppendBytes(codec.AppendBytes(dst, p.news), p.payload)
	dst = codec.AppendCount(codec.AppendBool(dst, p.report.draining), len(p.report.groups))
	for id, g := range p.report.groups {
		dst = appendGroupReport(codec.AppendUint(dst, uint64(id)), g)
	}
	return codec.AppendList(dst, p.report.queues, appendQueue)
}

func decodeReply(data []byte) (reply, error) {
	r := codec.NewReader(data)
	p := reply{outcome: outcome(r.Byte()), reason: r.Text()}
	if r.Bool() {
		r.ReadVersion()
		p.layout = meta.ReadLayout(r)
	}
	p.news, p.payload = r.Bytes(), r.Bytes()
	p.report = report{draining: r.Bool(), groups: make(map[uint32]groupReport)}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		id := r.Uint32()
		p.report.groups[id] = readGroupReport(r)
	}
	p.report.queues = codec.ReadList(r, readQueue)
	return p, r.Err()
}

// appendGroupReport puts a length first, so that a report can gain fields.
func appendGroupReport(dst []byte, g groupReport) []byte {
	fields := codec.AppendBool(codec.AppendString(codec.AppendUint(nil, g.seat), g.fault), g.lost)
	fields = codec.AppendUint(codec.AppendBool(codec.AppendUint(fields, g.term), g.leading), g.applied)
	fields = codec.AppendUint(codec.AppendCount(fields, g.unfinished), g.configuration)
	fields = codec.AppendList(fields, g.peers, func(dst []byte, p peerReport) []byte {
		dst = codec.AppendBool(codec.AppendBool(meta.AppendReplicaID(dst, p.seat), p.voter), p.following)
		return codec.AppendUint(codec.AppendBool(dst, p.installing), p.behind)
	})
	return codec.AppendBytes(dst, fields)
}

func readGroupReport(outer *codec.Reader) groupReport {
	r := codec.NewReader(outer.Bytes())
	g := groupReport{
		seat: r.Uint(), fault: r.Text(), lost: r.Bool(), term: r.Uint(), leading: r.Bool(), applied: r.Uint(),
		unfinished: int(r.Uint32()), configuration: r.Uint(),
		peers: codec.ReadList(r, func(r *codec.Reader) peerReport {
			return peerReport{seat: meta.ReadReplicaID(r), voter: r.Bool(), following: r.Bool(), installing: r.Bool(), behind: r.Uint()}
		}),
	}
	if r.Err() != nil {
		outer.Fail("bad report of a group")
	}
	return g
}

// appendQueue puts a length first, so that a queue can gain fields.
func appendQueue(dst []byte, q QueueStatus) []byte {
	fields := codec.AppendUint(codec.AppendString(codec.AppendString(nil, q.Name), q.Topic), uint64(q.Partition))
	for _, n := range []int64{q.Ready, q.Held, q.Scheduled, q.Consumers, q.Bytes} {
		fields = codec.AppendInt(fields, n)
	}
	return codec.AppendBytes(dst, q.Totals.Append(fields))
}

func readQueue(outer *codec.Reader) QueueStatus {
	r := codec.NewReader(outer.Bytes())
	q := QueueStatus{
		Name: r.Text(), Topic: r.Text(), Partition: r.Uint32(), Counted: true,
		Ready: r.Int(), Held: r.Int(), Scheduled: r.Int(), Consumers: r.Int(), Bytes: r.Int(),
		Totals: state.ReadTotals(r),
	}
	if r.Err() != nil {
		outer.Fail("bad queue")
	}
	return q
}
