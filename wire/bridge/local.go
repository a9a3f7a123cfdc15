package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/messageid"
	"github.com/quoratemq/quorate/wire/session"
)

// identity is the user as which bridges connect to this cluster. No real user can have its name. It is an admin because
// only an admin can configure a bridge.
var identity = auth.Identity{Name: "quorate:bridge", Roles: []string{auth.AdminRole}, Internal: true}

// local is a bridge's connection to its own cluster, for one run.
type local struct {
	*session.Connection
	session   *session.Session
	receiver  *session.Receiver
	producers map[message.Destination]*session.Sender
	ids       messageid.Source

	mu      sync.Mutex
	waiting []*sourceMessage
	arrived chan struct{}
}

// connectLocal fences every run of the bridge that has a lower epoch. It calls drop if the connection ends.
func connectLocal(broker *session.Broker, s *spec, epoch int64, drop context.CancelCauseFunc) (*local, error) {
	l := &local{producers: map[message.Destination]*session.Sender{}, ids: messageid.NewSource(), arrived: make(chan struct{}, 1)}
	var err error
	l.Connection, err = broker.Connect(session.ConnectOptions{
		ID: s.connectionID(""), Epoch: uint64(epoch), Resumed: true, Identity: identity,
		Protocol: "bridge", Agent: fmt.Sprintf("%s %v", s.direction(), s.Destination),
	}, session.Client{Drop: drop}) // it needs no Throttle: a bridge sends only in transactions, one at a time
	if err != nil {
		return nil, err
	}
	if l.session, err = l.NewSession(session.AutoAck); err != nil {
		l.Evict()
		return nil, err
	}
	l.SetStarted(true)
	return l, nil
}

func (l *local) deliver(d *session.Delivery) {
	m := new(*d.Message)
	m.Properties = append(make(message.Properties, 0, len(m.Properties)+2), m.Properties...)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = append(l.waiting, &sourceMessage{Message: m, tag: d.Tag, charge: d.Size})
	watch.Wake(l.arrived)
}

// subscribe starts a consumer without credit. A topic's subscription is shared, because a shared one needs no client
// ID. With a client ID, a run would have to wait until the previous run's had been released.
func (l *local) subscribe(ctx context.Context, d message.Destination, name string) (err error) {
	o := session.ReceiverOptions{Destination: d}
	if d.Kind == message.Topic {
		o.Subscription, o.Durable, o.Shared = name, true, true
	}
	l.receiver, err = l.session.NewReceiver(ctx, o, l.deliver)
	return err
}

// take returns up to limit messages, or none once ctx ends. It also grants credit for the next batch.
func (l *local) take(ctx context.Context, limit int) []*sourceMessage {
	for ctx.Err() == nil {
		l.mu.Lock()
		count, size := 0, 0
		for ; count < min(limit, len(l.waiting)) && size < batchBytes; count++ {
			size += l.waiting[count].charge
		}
		messages := slices.Clone(l.waiting[:count])
		l.waiting = slices.Delete(l.waiting, 0, count)
		credit := max(min(2*limit, batchMessages)-len(l.waiting), 0)
		l.mu.Unlock()
		l.Written(size)
		l.receiver.SetCredit(session.Credit{Messages: credit})
		if count > 0 {
			for _, msg := range messages {
				msg.id, msg.key, msg.published = msg.MessageID(), msg.ID.String(), msg.ID.Timestamp()
			}
			return messages
		}
		watch.Wait(ctx, l.arrived)
	}
	return nil
}

func (l *local) buffered() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting)
}

func (l *local) openProducer(ctx context.Context, d message.Destination) error {
	if l.producers[d] != nil {
		return nil
	}
	if len(l.producers) >= maxProducers {
		for _, p := range l.producers {
			p.Close()
		}
		clear(l.producers)
	}
	p, err := l.session.NewSender(ctx, d)
	if errors.Is(err, session.ErrInvalid) || errors.Is(err, session.ErrForbidden) || errors.Is(err, session.ErrNoDestination) {
		return &refusal{cause: err, final: true}
	} else if err == nil {
		l.producers[d] = p
	}
	return err
}

// await returns the outcome of a request that takes a session.Done.
func await(ctx context.Context, request func(session.Done)) error {
	outcome := make(chan error, 1)
	request(func(err error) { outcome <- err })
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *local) settle(ctx context.Context, s session.Settlement) error {
	return await(ctx, func(done session.Done) { l.Settle(s, done) })
}

// stage records the local branch of a batch, with its sends and acknowledgements.
func (l *local) stage(ctx context.Context, batch batchID, sends []routedMessage, acks []session.Tag) error {
	tx, err := l.XA().Start(batch.local(), false)
	if err != nil {
		return err
	}
	for _, s := range sends {
		if err := l.openProducer(ctx, s.to); err != nil {
			return err
		}
		m := new(*s.Message)
		m.ID, m.Destination = l.ids.Next(time.Now()), s.to
		err := await(ctx, func(done session.Done) { l.producers[s.to].Send(session.Send{Transaction: tx, Message: m}, done) })
		if errors.Is(err, message.ErrTooLarge) || errors.Is(err, session.ErrInvalid) {
			return &refusal{msg: s.sourceMessage, cause: err, final: true}
		} else if err != nil {
			return err
		}
	}
	if err := l.settle(ctx, session.Settlement{Tags: acks, Outcome: session.Accepted, Transaction: tx}); err != nil {
		return err
	}
	return l.XA().End(ctx, batch.local(), false)
}

// markRollbackOnly makes sure that a batch is never prepared, and fails if it has been. Unlike a rollback it keeps the
// record of the branch, from which a later run can find the remote branches.
func (l *local) markRollbackOnly(ctx context.Context, batch batchID) error {
	if _, err := l.XA().Start(batch.local(), false); err != nil {
		return err
	}
	return ignore(session.ErrRolledBack, l.XA().End(ctx, batch.local(), true))
}

// discard rolls back a batch that is not prepared. Unlike XA.Rollback it does not count a failed delivery for its
// messages.
func (l *local) discard(ctx context.Context, batch batchID) error {
	_, err := l.XA().Verify(ctx, batch.local())
	return ignore(session.ErrNoTransaction, err)
}
