package bridge

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/bridge/dialect"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const stompTransaction = "batch"

// brokerIsBusy matches the texts in which brokers say that they cannot take messages now. STOMP has no error codes.
var brokerIsBusy = regexp.MustCompile(`(?i)\bfull\b|capacity|memory|usage|unavailable|shutting down`)

// stompSending is the batch that is being pushed, with a SEND frame for each message.
type stompSending struct {
	routed []routedMessage
	frames []*frame.Frame
}

// send stores nothing at the broker yet, since another route may refuse the batch.
func (r *stompRemote) send(ctx context.Context, _ batchID, routed []routedMessage) error {
	r.sending = stompSending{routed: routed}
	for i, s := range routed {
		f, err := r.product.Send(s.Message, s.to.Kind, r.nameOf(s.to), time.Now())
		if err != nil {
			return &refusal{msg: s.sourceMessage, cause: err, final: true}
		}
		if i > 0 && routed[i-1].sourceMessage == s.sourceMessage {
			f.Body = r.sending.frames[i-1].Body // a converted body is kept once, however many routes it has
		}
		if r.product.Transacts() {
			f.Add("transaction", stompTransaction)
		}
		r.sending.frames = append(r.sending.frames, f)
	}
	if !r.product.Transacts() {
		return nil
	}
	_ = r.socket.write(frame.New(frame.Begin, "transaction", stompTransaction), false) // the sends report a broken socket
	return r.writeSends(ctx)
}

// prepare returns once the broker has confirmed that it has stored every message.
func (r *stompRemote) prepare(ctx context.Context, _ batchID) error {
	defer func() { r.sending = stompSending{} }()
	switch {
	case len(r.sending.frames) == 0:
		return nil
	case r.product.Transacts():
		_, err := r.socket.call(ctx, frame.New(frame.Commit, "transaction", stompTransaction))
		return err
	}
	return r.writeSends(ctx)
}

// writeSends turns an ERROR into a refusal if one message caused it. The refusal is usually not final, since STOMP does
// not say whether a retry could succeed.
func (r *stompRemote) writeSends(ctx context.Context) error {
	failed, err := r.socket.call(ctx, r.sending.frames...)
	answer, ok := errors.AsType[*stompError](err)
	if !ok || brokerIsBusy.MatchString(answer.text) {
		return err
	}
	s := r.sending.routed[failed]
	if r.product == dialect.RabbitMQ { // its errors come late, and name no message
		if len(r.sending.routed) == 1 && errorFrameContains(err, "message size") {
			return &refusal{msg: s.sourceMessage, cause: err, final: true}
		}
		return err
	}
	// If the destination rejects an empty message too, the configuration is at fault, unless the message chose the
	// destination.
	if !s.choseRoute && r.trySend(context.WithoutCancel(ctx), s.to.Kind, r.nameOf(s.to)) != nil {
		return err
	}
	return &refusal{msg: s.sourceMessage, cause: err}
}

// trySend finds out whether a destination takes an empty message, in a transaction that it aborts.
func (r *stompRemote) trySend(ctx context.Context, kind message.DestinationKind, name string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*connectTimeout)
	defer cancel()
	send, err := r.product.Send(&message.Message{Persistent: true, BodyKind: message.BytesBody}, kind, name, time.Now())
	if err != nil {
		return err
	}
	socket, err := r.dialAgain(ctx)
	if err != nil {
		return err
	}
	defer socket.close()
	send.Add("transaction", stompTransaction)
	awaited := []*frame.Frame{frame.New(frame.Abort, "transaction", stompTransaction)}
	_ = socket.write(frame.New(frame.Begin, "transaction", stompTransaction), false) // the call reports a broken socket
	if r.product.Transacts() {
		awaited = []*frame.Frame{send, awaited[0]}
	} else {
		_ = socket.write(send, false)
	}
	_, err = socket.call(ctx, awaited...)
	return err
}
