package bridge

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/bridge/provider"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/stomp"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	stompTransaction  = "batch"
	stompSubscription = "bridge"
)

// stompRemote is a provider that speaks STOMP, which cannot prepare. So sends
// commit before the decision and acknowledgements after it: a failure repeats, and never loses.
type stompRemote struct {
	provider meta.Provider
	spec     *spec
	socket   *stompSocket
	sent     []shipment     // in the open transaction
	acks     []*frame.Frame // for the batch in hand
	batch    batchID
}

// dialSTOMP tries each address once, from the given one on. lost hears if the connection breaks.
func dialSTOMP(ctx context.Context, p meta.Provider, s *spec, first int, lost func(error)) (remote, error) {
	addresses, err := provider.STOMPAddresses(p)
	if err != nil {
		return nil, err
	}
	settings, err := client.ResolveSettings("localhost", provider.ClientOptions(p)...)
	if err != nil {
		return nil, err
	}
	var failures []error
	for i := range addresses {
		a := addresses[(first+i)%len(addresses)]
		connect := frame.New(frame.Connect, "host", a.VirtualHost)
		if p.User != "" {
			connect.Add("login", p.User)
			connect.Add("passcode", p.Password)
		}
		if !s.pushes() && s.routes[0].Kind == message.Topic {
			connect.Add("client-id", s.clientName())
		}
		socket, err := openSTOMPSocket(ctx, a, settings.TLSConfig(a.Address), connect)
		if err == nil {
			context.AfterFunc(socket.alive, func() { lost(context.Cause(socket.alive)) })
			return &stompRemote{provider: p, spec: s, socket: socket}, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func (r *stompRemote) close()                                         { r.socket.close() }
func (r *stompRemote) custodian() string                              { return "" }
func (r *stompRemote) broker() string                                 { return "" }
func (r *stompRemote) aim(context.Context, message.Destination) error { return nil }
func (r *stompRemote) rollBack(context.Context, batchID) error        { return nil }
func (r *stompRemote) prepared(context.Context) ([]batchID, error)    { return nil, nil }

// send asks for a receipt for each message, so that an ERROR says which it is about.
func (r *stompRemote) send(ctx context.Context, _ batchID, shipments []shipment) error {
	r.sent = shipments
	_ = r.socket.write(frame.New(frame.Begin, "transaction", stompTransaction), false) // the call below reports a broken socket
	for i, s := range shipments {
		f, err := stomp.SendFrame(provider.STOMPName(r.provider, s.to), s.Message)
		if err != nil {
			return &refusal{parcel: s.parcel, cause: err, final: true}
		}
		f.Add("transaction", stompTransaction)
		if i == len(shipments)-1 {
			return r.blame(r.socket.call(ctx, f))
		}
		f.Add("receipt", strconv.Itoa(i))
		_ = r.socket.write(f, false)
	}
	return nil
}

// blame finds the message that an ERROR is about. STOMP does not say whether it could ever be taken.
func (r *stompRemote) blame(err error) error {
	answer, ok := errors.AsType[*stompError](err)
	if !ok || answer.receipt == "" {
		return err
	}
	i, bad := strconv.Atoi(answer.receipt)
	if answer.receipt == *r.socket.awaited.Load() {
		i, bad = len(r.sent)-1, nil
	}
	if bad != nil || i < 0 || i >= len(r.sent) {
		return err
	}
	return &refusal{parcel: r.sent[i].parcel, cause: err}
}

func (r *stompRemote) prepare(ctx context.Context, _ batchID) error {
	if r.sent == nil {
		return nil
	}
	r.sent = nil
	return r.socket.call(ctx, frame.New(frame.Commit, "transaction", stompTransaction))
}

func (r *stompRemote) subscription(command frame.Command, d message.Destination) *frame.Frame {
	f := frame.New(command, "id", stompSubscription, "destination", provider.STOMPName(r.provider, d))
	if d.Kind == message.Topic {
		f.Add("durable-subscriber-name", r.spec.clientName())
		f.Add("activemq.subscriptionName", r.spec.clientName())
	}
	return f
}

func (r *stompRemote) subscribe(_ context.Context, d message.Destination) error {
	f, mode := r.subscription(frame.Subscribe, d), "client-individual"
	if r.socket.reader.Version == frame.V10 {
		mode = "client"
	}
	f.Add("ack", mode)
	f.Add("prefetch-count", strconv.Itoa(batchMessages))
	f.Add("activemq.prefetchSize", strconv.Itoa(batchMessages))
	// A receipt could be behind more messages than the socket holds.
	return r.socket.write(f, true)
}

// unsubscribe takes any ERROR for an answer, since brokers say in different ways that there is no such subscription.
func (r *stompRemote) unsubscribe(ctx context.Context, d message.Destination) error {
	err := r.socket.call(ctx, r.subscription(frame.Unsubscribe, d))
	if _, answered := errors.AsType[*stompError](err); answered {
		return nil
	}
	return err
}

func (r *stompRemote) receive(ctx context.Context, batch batchID, limit int) (parcels []*parcel, _ error) {
	r.batch, r.acks = batch, nil
	idle := time.NewTimer(idleTime)
	defer idle.Stop()
	for size := 0; len(parcels) == 0 || len(parcels) < limit && size < batchBytes && len(r.socket.messages) > 0; {
		select {
		case f := <-r.socket.messages:
			r.socket.taken(f)
			p := &parcel{id: f.Get("message-id")}
			if p.Message, p.fault = stomp.ReadMessage(f); p.fault != nil {
				p.Message = &message.Message{Priority: message.DefaultPriority, Persistent: true, BodyKind: message.BytesBody, Body: f.Body}
			}
			r.acks = append(r.acks, frame.New(frame.Ack, "id", cmp.Or(f.Get("ack"), p.id), "message-id", p.id, "subscription", stompSubscription))
			parcels, size = append(parcels, p), size+frameSize(f)
		case <-idle.C:
			return nil, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return parcels, nil
}

func (r *stompRemote) commit(_ context.Context, batch batchID) (err error) {
	if batch != r.batch {
		return nil
	}
	for i, ack := range r.acks {
		err = r.socket.write(ack, i == len(r.acks)-1) // the writer keeps its first error
	}
	r.acks = nil
	return err
}
