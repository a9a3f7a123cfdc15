package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/bridge/provider"
	"github.com/quoratemq/quorate/wire/client"
)

// openMQMaxReceives is how many messages OpenMQ lets one transaction receive by default
// (imq.transaction.consumer.maxNumMsgs). Its limit for sends equals batchMessages.
const openMQMaxReceives = 100

// openMQ is a connection to a broker that speaks OpenMQ's protocol, and so has XA.
type openMQ struct {
	provider  meta.Provider
	spec      *spec
	conn      *client.Conn
	address   client.Address
	cluster   string // its ID, or "" if the broker is not Quorate
	session   *client.Session
	producers map[message.Destination]*client.Producer
	consumer  *client.Consumer
}

// dialBroker connects to the first of some addresses that answers.
func dialBroker(ctx context.Context, p meta.Provider, s *spec, addresses string, more ...client.Option) (_ *openMQ, err error) {
	options := slices.Concat([]client.Option{
		client.WithReconnect(false), client.WithAddressListIterations(1),
		client.WithCloseTimeout(closeTimeout), client.WithPingInterval(pingInterval), client.WithConsumerFlowBytes(4 * batchBytes),
	}, provider.ClientOptions(p), more)
	o := &openMQ{provider: p, spec: s, producers: map[message.Destination]*client.Producer{}}
	if o.conn, err = client.Dial(ctx, addresses, options...); err != nil {
		return nil, err
	}
	// If the connection has broken already, NewSession says so.
	o.address, _ = o.conn.Address()
	o.cluster = o.conn.ClusterID()
	if o.session, err = o.conn.NewSession(ctx, client.AutoAck); err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

func (o *openMQ) close() { _ = o.conn.Close() } // the next run recovers what is in doubt

func (o *openMQ) clusterID() string { return o.cluster }

// branchOwner identifies Quorate by its cluster ID. A broker of OpenMQ has no ID, so its address is used.
func (o *openMQ) branchOwner() string {
	return o.provider.User + "@" + cmp.Or(o.cluster, o.address.String())
}

func (o *openMQ) xid(batch batchID) client.XID { return batch.remote(o.provider.Name) }

func (o *openMQ) openProducer(ctx context.Context, d message.Destination) error {
	if o.producers[d] != nil {
		return nil
	}
	if len(o.producers) >= maxProducers {
		for _, p := range o.producers {
			_ = p.Close() // each send's confirmation reports its own error
		}
		clear(o.producers)
	}
	p, err := o.session.NewProducer(ctx, clientDestination(d))
	if errors.Is(err, client.ErrInvalid) || errors.Is(err, client.ErrForbidden) || errors.Is(err, client.ErrNotFound) {
		return &refusal{cause: err, final: true}
	} else if err == nil {
		o.producers[d] = p
	}
	return err
}

func (o *openMQ) start(ctx context.Context, batch batchID) error {
	return o.session.XA().Start(ctx, o.xid(batch), client.XANew)
}

func (o *openMQ) send(ctx context.Context, batch batchID, routed []routedMessage) (err error) {
	if err := o.start(ctx, batch); err != nil {
		return err
	}
	confirmations := make([]*client.Confirmation, 0, len(routed))
	for _, s := range routed {
		if err = o.openProducer(ctx, s.to); err != nil {
			break
		}
		m, options := toClientMessage(s.Message, o.cluster == "")
		var confirmation *client.Confirmation
		if confirmation, err = o.producers[s.to].SendAsync(ctx, m, options...); err != nil {
			err = classifySendError(s.sourceMessage, err)
			break
		}
		confirmations = append(confirmations, confirmation)
	}
	// The first refusal is the cause of any that follow it.
	for i, confirmation := range confirmations {
		if err := confirmation.Wait(ctx); err != nil {
			return classifySendError(routed[i].sourceMessage, err)
		}
	}
	return err
}

// classifySendError turns err into a refusal if the message itself is the cause.
func classifySendError(msg *sourceMessage, err error) error {
	replyForbidden := errors.Is(err, client.ErrForbidden) && strings.Contains(err.Error(), "reply-to: ")
	if !errors.Is(err, client.ErrRolledBack) && (errors.Is(err, client.ErrTooLarge) || errors.Is(err, client.ErrInvalid) || replyForbidden) {
		return &refusal{msg: msg, cause: err, final: true}
	}
	return err
}

func (o *openMQ) subscribe(ctx context.Context, d message.Destination) (err error) {
	var options []client.ConsumerOption
	if d.Kind == message.Topic {
		options = append(options, client.WithDurableSubscription(o.spec.clientName))
	}
	o.consumer, err = o.session.NewConsumer(ctx, clientDestination(d), options...)
	return err
}

func (o *openMQ) unsubscribe(ctx context.Context, _ message.Destination) error {
	if o.consumer != nil {
		if err := o.consumer.Close(); err != nil {
			return err
		}
	}
	return ignore(client.ErrNotFound, o.session.Unsubscribe(ctx, o.spec.clientName))
}

func (o *openMQ) receive(ctx context.Context, batch batchID, limit int, timeout time.Duration) (messages []*sourceMessage, _ error) {
	if err := o.start(ctx, batch); err != nil {
		return nil, err
	}
	if o.cluster == "" {
		limit = min(limit, openMQMaxReceives)
	}
	// Only the first message is waited for. But a buffered one may have expired, and then Receive waits too, so
	// lingerTime bounds that.
	wait, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for size := 0; len(messages) == 0 || len(messages) < limit && size < batchBytes && o.consumer.Buffered() > 0; {
		m, err := o.consumer.Receive(wait)
		if err != nil && wait.Err() != nil && ctx.Err() == nil {
			break
		} else if err != nil {
			return nil, err
		}
		if len(messages) == 0 {
			defer time.AfterFunc(lingerTime, cancel).Stop()
		}
		msg := fromClientMessage(m, o.cluster == "")
		messages, size = append(messages, msg), size+msg.size()
	}
	if len(messages) > 0 {
		return messages, nil
	}
	if err := o.end(ctx, batch); err != nil {
		return nil, err
	}
	return nil, o.session.XA().Commit(ctx, o.xid(batch), true)
}

func (o *openMQ) end(ctx context.Context, batch batchID) error {
	return o.session.XA().End(ctx, o.xid(batch), client.XASuccess)
}

func (o *openMQ) prepare(ctx context.Context, batch batchID) error {
	if err := o.end(ctx, batch); err != nil {
		return err
	}
	return o.session.XA().Prepare(ctx, o.xid(batch))
}

func (o *openMQ) commit(ctx context.Context, batch batchID) error {
	err := o.session.XA().Commit(ctx, o.xid(batch), false)
	if errors.Is(err, client.ErrRolledBack) {
		return errHeuristicRollback
	}
	return ignore(client.ErrNotFound, err)
}

func (o *openMQ) rollBack(ctx context.Context, batch batchID) error {
	return ignore(client.ErrNotFound, o.session.XA().Rollback(ctx, o.xid(batch)))
}

func (o *openMQ) prepared(ctx context.Context) (batches []batchID, _ error) {
	xids, err := o.session.XA().Recover(ctx)
	for _, xid := range xids {
		if batch, ours := batchOf(o.spec.id, xid.Format, xid.GlobalID); ours && xid == o.xid(batch) {
			batches = append(batches, batch)
		}
	}
	return batches, err
}
