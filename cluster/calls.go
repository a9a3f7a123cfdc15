package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
)

// requestKind is the first byte of a call between members. Every kind is safe
// to repeat. A node answers a kind that it does not know with unsupported, and
// ignores bytes after the fields that it knows, so that releases can mix.
type requestKind uint8

const (
	reportGroups requestKind = iota + 1
	reportQueues             // the groups too
	takeStep                 // for the leader of a group
	runTask                  // for the leader of a partition
	askNode
	tryDirectory
	fetchNews // the reply is all that is wanted
	takeNews  // fetch them from the caller
	// The rest are for the metadata leader.
	confirm // that the reply's news are current
	createDestination
	autoCreate
	editCatalog
	describeNode
	awaitNews
	obeyOrder
)

type request struct {
	kind requestKind
	// These say what the caller has. call sets them.
	version, revision uint64

	destination message.Destination
	partition   uint32 // for a step or a task
	member      meta.Member
	step        placement.Step
	basis       uint64 // the index of the group's configuration on which the step was decided
	order       order
	name        string // of a task, a handler or a directory, or the caller's ID for takeNews
	payload     []byte
}

type outcome uint8

const (
	served    outcome = iota
	notLeader         // or no longer; a change may still take effect
	unsupported
	refused
	notFound
)

type reply struct {
	outcome outcome
	reason  string       // why it was not served
	layout  *meta.Layout // if it is newer than the caller's
	news    []byte       // of the catalog, likewise
	payload []byte
	report  report
}

// replyOf takes any error but a refusal for one after which to try again.
func replyOf(payload []byte, err error) reply {
	refusal, isRefusal := errors.AsType[*RefusedError](err)
	switch {
	case err == nil:
		return reply{payload: payload}
	case isRefusal && refusal.NotFound:
		return reply{outcome: notFound, reason: refusal.Reason}
	case isRefusal:
		return reply{outcome: refused, reason: refusal.Reason}
	case errors.Is(err, errors.ErrUnsupported):
		return reply{outcome: unsupported}
	}
	return reply{outcome: notLeader, reason: err.Error()}
}

// err is the inverse of replyOf.
func (p *reply) err(from string) error {
	switch p.outcome {
	case served:
		return nil
	case refused, notFound:
		return &RefusedError{Reason: p.reason, NotFound: p.outcome == notFound}
	case unsupported:
		return fmt.Errorf("%s does not know this request: %w", from, errors.ErrUnsupported)
	}
	return fmt.Errorf("%s declined: %s", from, p.reason)
}

// call makes one attempt at a request, and learns the node's layout and catalog if they are newer.
// The node may be this one.
func (m *member) call(ctx context.Context, node string, q request) (reply, error) {
	q.version, q.revision = m.layout().Version, m.node.Catalog().Revision()
	if node == m.node.ID() {
		return m.serve(ctx, q), nil
	}
	to, err := m.target(node)
	if err != nil {
		return reply{}, err
	}
	data, err := m.node.port.Call(ctx, to, transport.Calls, q.encode())
	if err != nil {
		m.noteStranger(to.Address, err)
		return reply{}, err
	}
	p, err := decodeReply(data)
	if err == nil {
		m.adopt(p.layout)
		err = m.learn(p.news, q.kind >= confirm && q.kind != awaitNews && p.outcome == served)
	}
	return p, err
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
	// The catalog comes first, so that the layout has every partition that it names.
	if c := m.node.Catalog(); c.Revision() > q.revision && q.kind != reportGroups {
		p.news = c.AppendSince(nil, q.revision)
	}
	if l := m.layout(); l.Version > q.version {
		p.layout = l
	}
	return p.encode(), nil
}

func (m *member) serve(ctx context.Context, q request) reply {
	switch q.kind {
	case reportGroups, reportQueues:
		return reply{report: m.report(q.kind == reportQueues)}
	case takeStep:
		return replyOf(nil, m.takeStep(ctx, q.partition, q.basis, q.step))
	case runTask:
		return m.serveTask(ctx, q)
	case askNode:
		return m.serveQuestion(ctx, q)
	case tryDirectory:
		return replyOf(nil, m.tryDirectory(q.name))
	case fetchNews:
		return reply{}
	case takeNews:
		return replyOf(nil, m.takeNews(ctx, q))
	case confirm, createDestination, autoCreate, editCatalog, describeNode, awaitNews, obeyOrder:
		return m.serveAsLeader(ctx, q)
	}
	return reply{outcome: unsupported}
}
