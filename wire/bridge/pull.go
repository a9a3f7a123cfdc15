package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
)

var deadMessageQueue = settings.DeadMessageQueue

// pull fetches the messages of the bridge's route until something fails.
func (r *run) pull(ctx context.Context) error {
	route, here := parseTemplate(r.spec.Routes[0]), r.spec.name()
	from := target{provider: route.Provider}
	var err error
	if from.Destination, _, err = route.expand(nil, r.variables); err != nil {
		return err
	}
	if from.provider == "" {
		return r.forward(ctx, from.Destination, []template{{Route: settings.Route{Kind: here.Kind, Name: here.Name}, texts: []string{here.Name}}})
	}
	if err := r.connect(ctx); err != nil {
		return err
	}
	if err := r.rehearse(ctx); err != nil {
		return err
	}
	subscribing, cancel := step(ctx)
	defer cancel()
	far, providers := r.remotes[from.provider], []string{from.provider}
	if err := far.subscribe(subscribing, from.Destination); err != nil {
		return at(from.provider, err)
	}
	return r.loop(ctx, func(ctx context.Context, wait time.Duration) error {
		batch := r.newBatch(providers)
		receiving, cancel := context.WithTimeoutCause(ctx, wait+stepTime, errSlow)
		defer cancel()
		parcels, err := far.receive(receiving, batch, r.limit, wait)
		last := r.caughtUp(parcels)
		if err == nil && last && len(parcels) == 0 {
			return errDrained
		} else if err != nil || len(parcels) == 0 {
			return at(from.provider, err)
		}
		defer r.status.watch(r.log)()
		completing, cancel := step(ctx)
		defer cancel()
		sends, counts := r.sort(parcels, from)
		err = r.complete(completing, batch, providers, sends, nil, counts)
		if refused, ok := errors.AsType[*refusal](err); err != nil && len(sends) > 0 && (!ok || refused.parcel == nil || refused.parcel.fault != nil) {
			r.blocked = sends[:1:1]
		}
		if err == nil {
			r.forget(parcels)
		}
		if err = r.outcome(err); err == nil && last {
			return errDrained
		}
		return err
	})
}

// rehearse tries the message that last failed here, and takes it back. Each
// fetch that is rolled back counts against a message at the provider, which
// would dead-letter it while this cluster merely had no room.
func (r *run) rehearse(ctx context.Context) error {
	if r.blocked == nil {
		return nil
	}
	batch := r.newBatch(nil)
	err := r.local.stage(ctx, batch, r.blocked, nil)
	if refused, ok := errors.AsType[*refusal](err); err == nil || ok && refused.parcel != nil && refused.parcel.fault == nil {
		r.blocked = nil
	}
	if err != nil {
		return err
	}
	return r.local.discard(ctx, batch)
}

// sort says where each fetched message is to be stored.
func (r *run) sort(parcels []*parcel, from target) (sends []shipment, counts counts) {
	here, there := target{Destination: r.spec.name()}, r.placeOf(from)
	for _, p := range parcels {
		// The provider's word for who sent it must not pass for a user of this cluster, whose names have no colon.
		if user, claimed := p.Properties.Get(userProperty); claimed {
			p.Properties.Set(userProperty, message.String(from.provider+":"+user.String()))
		}
		if p.fault == nil {
			p.fault = r.refused[p.key]
		}
		if p.fault == nil && (p.visited(r.placeOf(here)) || p.depart(there)) {
			if counts.looped++; from.Kind == message.Topic {
				continue
			}
			p.fault = errLoop
		}
		if p.fault == nil {
			sends = append(sends, shipment{p, here.Destination})
			counts.forwarded++
			continue
		}
		counts.noteDead(p)
		if to := r.spec.destination.Settings.DeadLetter; to != (message.Destination{}) {
			markDead(p, here.Destination)
			sends = append(sends, shipment{p, to})
		}
	}
	return sends, counts
}

// markDead gives a message that never was in its destination what it would have gained by dying there.
func markDead(p *parcel, origin message.Destination) {
	p.keepID()
	if p.Destination = origin; p.Validate() != nil { // only its body can be kept
		p.Message = &message.Message{
			Destination: origin, Priority: message.DefaultPriority, Persistent: true, BodyKind: p.BodyKind, Body: p.Body, Compressed: p.Compressed,
		}
	}
	letter := state.OutboxEntry{Reason: state.Undeliverable, Origin: state.Address{Destination: origin}, At: time.Now().UnixMilli()}
	p.Message = letter.Message(p.Append(nil), origin)
	p.Properties.Set("JMS_SUN_DMQ_UNDELIVERED_COMMENT", message.String(fmt.Sprintf("a bridge could not store it: %.512s", p.fault.Error())))
}
