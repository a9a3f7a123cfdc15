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

// stockReceives is the default of OpenMQ's imq.transaction.consumer.maxNumMsgs. For sends it is batchMessages.
const stockReceives = 100

// openMQ is a connection to a broker that speaks OpenMQ's protocol, and so has XA.
type openMQ struct {
	provider  meta.Provider
	spec      *spec
	conn      *client.Conn
	address   client.Address
	clusterID string
	session   *client.Session
	producers map[message.Destination]*client.Producer
	consumer  *client.Consumer
}

// dialBroker connects to the first of some addresses that answers.
func dialBroker(ctx context.Context, p meta.Provider, s *spec, addresses string, more ...client.Option) (_ *openMQ, err error) {
	options := slices.Concat([]client.Option{
		client.WithReconnect(false), client.WithAddressListIterations(1),
		client.WithCloseTimeout(closeTime), client.WithPingInterval(pingInterval), client.WithConsumerFlowBytes(4 * batchBytes),
	}, provider.ClientOptions(p), more)
	o := &openMQ{provider: p, spec: s, producers: map[message.Destination]*client.Producer{}}
	if o.conn, err = client.Dial(ctx, addresses, options...); err != nil {
		return nil, err
	}
	// If the connection has broken already, NewSession says so.
	o.address, _ = o.conn.Address()
	o.clusterID = o.conn.ClusterID()
	if o.session, err = o.conn.NewSession(ctx, client.AutoAck); err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

func (o *openMQ) close() { _ = o.conn.Close() } // whatever is unsettled, the next run settles

func (o *openMQ) broker() string { return o.clusterID }

// custodian is a whole cluster of Quorate, but one broker of OpenMQ, which has no ID but its address.
func (o *openMQ) custodian() string {
	return o.provider.User + "@" + cmp.Or(o.clusterID, o.address.String())
}

func (o *openMQ) xid(batch batchID) client.XID { return batch.remote(o.provider.Name) }

func (o *openMQ) aim(ctx context.Context, d message.Destination) error {
	if o.producers[d] != nil {
		return nil
	}
	if len(o.producers) >= maxProducers {
		for _, p := range o.producers {
			_ = p.Close() // its sends' own confirmations tell how they ended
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

func (o *openMQ) send(ctx context.Context, batch batchID, shipments []shipment) (err error) {
	if err := o.start(ctx, batch); err != nil {
		return err
	}
	confirmations := make([]*client.Confirmation, 0, len(shipments))
	for _, s := range shipments {
		if err = o.aim(ctx, s.to); err != nil {
			break
		}
		m, options := outgoing(s.Message, o.clusterID == "")
		var confirmation *client.Confirmation
		if confirmation, err = o.producers[s.to].SendAsync(ctx, m, options...); err != nil {
			err = blame(s.parcel, err)
			break
		}
		confirmations = append(confirmations, confirmation)
	}
	// The first refusal is the cause of any that follow it.
	for i, confirmation := range confirmations {
		if err := confirmation.Wait(ctx); err != nil {
			return blame(shipments[i].parcel, err)
		}
	}
	return err
}

// blame makes a send's error a refusal if the message itself is the cause.
func blame(p *parcel, err error) error {
	replyForbidden := errors.Is(err, client.ErrForbidden) && strings.Contains(err.Error(), "reply-to: ")
	if !errors.Is(err, client.ErrRolledBack) && (errors.Is(err, client.ErrTooLarge) || errors.Is(err, client.ErrInvalid) || replyForbidden) {
		return &refusal{parcel: p, cause: err, final: true}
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
	return unlessNotFound(o.session.Unsubscribe(ctx, o.spec.clientName))
}

func unlessNotFound(err error) error {
	if errors.Is(err, client.ErrNotFound) {
		return nil
	}
	return err
}

func (o *openMQ) receive(ctx context.Context, batch batchID, limit int, timeout time.Duration) (parcels []*parcel, _ error) {
	if err := o.start(ctx, batch); err != nil {
		return nil, err
	}
	if o.clusterID == "" {
		limit = min(limit, stockReceives)
	}
	// Only the first is waited for, but one that was buffered may have expired.
	wait, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for size := 0; len(parcels) == 0 || len(parcels) < limit && size < batchBytes && o.consumer.Buffered() > 0; {
		m, err := o.consumer.Receive(wait)
		if err != nil && wait.Err() != nil && ctx.Err() == nil {
			break
		} else if err != nil {
			return nil, err
		}
		if len(parcels) == 0 {
			defer time.AfterFunc(gatherTime, cancel).Stop()
		}
		p := incoming(m, o.clusterID == "")
		parcels, size = append(parcels, p), size+p.size()
	}
	if len(parcels) > 0 {
		return parcels, nil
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
		return errOverruled
	}
	return unlessNotFound(err)
}

func (o *openMQ) rollBack(ctx context.Context, batch batchID) error {
	return unlessNotFound(o.session.XA().Rollback(ctx, o.xid(batch)))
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
