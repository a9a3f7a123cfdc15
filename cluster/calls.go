package cluster

import (
	"context"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
)

// requestKind is the first byte of a call between members. Every kind is safe
// to repeat. A node answers a kind that it does not know with unsupported, and
// ignores bytes after the fields that it knows, so that releases can mix.
type requestKind uint8

const (
	reportGroups requestKind = iota + 1
	reportQueues             // the groups too
	peekQueues               // the recorded queues, as far as the node has applied
	// The rest are for the metadata leader.
	findDestination
	createDestination
	listDestinations
	addNode
)

type request struct {
	kind        requestKind
	destination message.Destination // only its kind, for a list
	node        meta.Node
}

func (q request) encode() []byte {
	dst := []byte{byte(q.kind)}
	switch q.kind {
	case findDestination, createDestination, listDestinations:
		dst = meta.AppendDestination(dst, q.destination)
	case addNode:
		dst = codec.AppendString(codec.AppendString(dst, q.node.ID), q.node.Name)
	}
	return dst
}

func decodeRequest(data []byte) (request, error) {
	r := codec.NewReader(data)
	q := request{kind: requestKind(r.Byte())}
	switch q.kind {
	case findDestination, createDestination, listDestinations:
		if q.destination = meta.ReadDestination(r); len(q.destination.Name) > message.MaxNameSize {
			r.Fail("name too long")
		}
	case addNode:
		// An entry that replicas cannot decode would stop them all.
		if q.node = (meta.Node{ID: r.Text(), Name: r.Text()}); q.node.ID == "" {
			r.Fail("node without an ID")
		}
	}
	return q, r.Err()
}

type outcome uint8

const (
	served    outcome = iota
	notLeader         // or no longer; a change may still take effect
	unsupported
)

type reply struct {
	outcome    outcome
	placements []meta.Placement
	report     report
}

// report is a node's account of itself.
type report struct {
	draining bool
	groups   map[uint32]groupReport // those that it holds
	queues   []QueueStatus          // and subscriptions, of the partitions that it leads
}

type groupReport struct {
	term       uint64
	leading    bool
	applied    uint64
	unfinished int // transactions; only with the queues
}

func (p *reply) encode() []byte {
	dst := meta.AppendPlacements([]byte{byte(p.outcome)}, p.placements)
	dst = codec.AppendCount(codec.AppendBool(dst, p.report.draining), len(p.report.groups))
	for id, g := range p.report.groups {
		dst = codec.AppendUint(dst, uint64(id))
		dst = codec.AppendUint(codec.AppendBool(codec.AppendUint(dst, g.term), g.leading), g.applied)
		dst = codec.AppendCount(dst, g.unfinished)
	}
	dst = codec.AppendCount(dst, len(p.report.queues))
	for _, q := range p.report.queues {
		dst = appendQueue(dst, q)
	}
	return dst
}

func decodeReply(data []byte) (reply, error) {
	r := codec.NewReader(data)
	p := reply{outcome: outcome(r.Byte()), placements: meta.ReadPlacements(r)}
	p.report = report{draining: r.Bool(), groups: make(map[uint32]groupReport)}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		id := r.Uint32()
		p.report.groups[id] = groupReport{term: r.Uint(), leading: r.Bool(), applied: r.Uint(), unfinished: int(r.Uint32())}
	}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		p.report.queues = append(p.report.queues, readQueue(r))
	}
	return p, r.Err()
}

// appendQueue puts a length first, so that a queue can gain fields.
func appendQueue(dst []byte, q QueueStatus) []byte {
	fields := codec.AppendUint(codec.AppendString(codec.AppendString(nil, q.Name), q.Topic), uint64(q.Partition))
	for _, n := range []int64{q.Ready, q.Held, q.Scheduled, q.Consumers, q.Bytes} {
		fields = codec.AppendInt(fields, n)
	}
	t := q.Totals
	for _, n := range []uint64{t.Enqueued, t.Acknowledged, t.Redelivered, t.Expired, t.Dead, t.Duplicates, t.Dropped} {
		fields = codec.AppendUint(fields, n)
	}
	return codec.AppendBytes(dst, fields)
}

func readQueue(outer *codec.Reader) QueueStatus {
	r := codec.NewReader(outer.Bytes())
	q := QueueStatus{
		Name: r.Text(), Topic: r.Text(), Partition: r.Uint32(), Counted: true,
		Ready: r.Int(), Held: r.Int(), Scheduled: r.Int(), Consumers: r.Int(), Bytes: r.Int(),
		Totals: state.Totals{
			Enqueued: r.Uint(), Acknowledged: r.Uint(), Redelivered: r.Uint(), Expired: r.Uint(),
			Dead: r.Uint(), Duplicates: r.Uint(), Dropped: r.Uint(),
		},
	}
	if r.Err() != nil {
		outer.Fail("bad queue")
	}
	return q
}

// call makes one attempt at a request. The node may be this one.
func (m *member) call(ctx context.Context, node string, q request) (reply, error) {
	if node == m.node.ID() {
		return m.serve(ctx, q), nil
	}
	to, err := m.target(node)
	if err != nil {
		return reply{}, err
	}
	data, err := m.node.port.Call(ctx, to, transport.Calls, q.encode())
	if err != nil {
		return reply{}, err
	}
	return decodeReply(data)
}

// answer is the far end of call.
func (m *member) answer(data []byte) ([]byte, error) {
	q, err := decodeRequest(data)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(m.node.ctx, maxAttemptTimeout)
	defer cancel()
	p := m.serve(ctx, q)
	return p.encode(), nil
}

func (m *member) serve(ctx context.Context, q request) reply {
	switch q.kind {
	case reportGroups, reportQueues:
		return reply{report: m.report(q.kind == reportQueues)}
	case peekQueues:
		return reply{placements: m.recordedQueues()}
	case findDestination, createDestination, listDestinations, addNode:
		return m.serveAsLeader(ctx, q)
	}
	return reply{outcome: unsupported}
}

func (m *member) report(withQueues bool) report {
	p := report{draining: m.node.ctx.Err() != nil, groups: make(map[uint32]groupReport)}
	for id, r := range m.replicas {
		s := r.group.Status()
		g := groupReport{term: s.Term, leading: s.Leading, applied: s.Applied}
		if withQueues && s.Leading && r.partition != nil {
			stats := r.partition.Stats()
			g.unfinished = stats.Unfinished
			for _, q := range slices.Concat(stats.Queues, stats.Subscriptions) {
				p.queues = append(p.queues, QueueStatus{
					Name: q.Name, Topic: q.Topic, Partition: id, Counted: true,
					Ready: int64(q.Ready), Held: int64(q.Held), Scheduled: int64(q.Scheduled),
					Consumers: int64(q.Consumers), Bytes: int64(q.Bytes), Totals: q.Totals,
				})
			}
		}
		p.groups[id] = g
	}
	return p
}

// gather returns the reports of those nodes that answer before ctx ends.
func (m *member) gather(ctx context.Context, nodes []string, kind requestKind) map[string]report {
	var (
		wg      sync.WaitGroup
		mu      sync.Mutex
		reports = make(map[string]report)
	)
	for _, node := range nodes {
		wg.Go(func() {
			if p, err := m.call(ctx, node, request{kind: kind}); err == nil && p.outcome == served {
				mu.Lock()
				defer mu.Unlock()
				reports[node] = p.report
			}
		})
	}
	wg.Wait()
	return reports
}
