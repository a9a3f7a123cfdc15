package bridge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/session"
)

func (r *run) push(ctx context.Context) error {
	routes := make([]template, len(r.spec.Routes))
	for i, route := range r.spec.Routes {
		routes[i] = parseTemplate(route)
	}
	return r.forward(ctx, r.spec.name(), routes)
}

// forward takes the messages of a local destination to some routes, until something fails.
func (r *run) forward(ctx context.Context, from message.Destination, routes []template) error {
	// A topic's subscription must collect messages even if the provider is down.
	if err := r.local.subscribe(ctx, from, r.spec.clientName); err != nil {
		return err
	}
	if err := r.connect(ctx); err != nil {
		return err
	}
	return r.loop(ctx, func(ctx context.Context, wait time.Duration) error {
		idle, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		parcels := r.local.take(idle, min(r.limit, batchMessages/len(routes)))
		if len(parcels) == 0 {
			return r.checkEmptied(ctx, from)
		}
		defer r.status.watch(r.log)()
		last := r.caughtUp(parcels)
		err := r.pushBatch(ctx, from, routes, parcels)
		if refused, ok := errors.AsType[*refusal](err); ok && refused.parcel != nil && !refused.final && len(parcels) == 1 {
			r.local.Redeliver([]session.Ref{refused.parcel.ref}, true) // so that redelivery_limit applies
		}
		if err = r.outcome(err); err == nil && last {
			return errDrained
		} else if err != nil || r.local.buffered() > 0 {
			return err
		}
		return r.checkEmptied(ctx, from)
	})
}

func (r *run) pushBatch(ctx context.Context, from message.Destination, routes []template, parcels []*parcel) error {
	ctx, cancel := step(ctx)
	defer cancel()
	var (
		crossing, dying counts
		acks, dead      []session.Ref
		shipments       = map[string][]shipment{}
		here            = r.placeOf(target{Destination: from})
	)
	for _, p := range parcels {
		targets, looped, err := r.route(ctx, p, here, routes)
		if err != nil {
			return err
		}
		if p.fault == nil && len(targets) == 0 && from.Kind == message.Queue {
			p.fault = errLoop // this is its only copy
		}
		tally := &crossing
		if p.fault != nil {
			tally = &dying
		}
		if looped {
			tally.looped++
		}
		if p.fault != nil {
			if r.node.Catalog().SettingsOf(from).DeadLetter == from || from == deadMessageQueue {
				return fmt.Errorf("message %s cannot cross, and has no further dead message queue: %w", p.id, p.fault)
			}
			dying.noteDead(p)
			dead = append(dead, p.ref)
			continue
		}
		for _, t := range targets {
			shipments[t.provider] = append(shipments[t.provider], shipment{p, t.Destination})
		}
		if acks = append(acks, p.ref); len(targets) > 0 {
			crossing.forwarded++
		}
	}
	if len(acks) > 0 {
		sends := shipments[""]
		delete(shipments, "")
		providers := slices.Sorted(maps.Keys(shipments))
		batch := r.newBatch(providers)
		for _, name := range providers {
			if err := r.remotes[name].send(ctx, batch, shipments[name]); err != nil {
				return at(name, err)
			}
		}
		if err := r.complete(ctx, batch, providers, sends, acks, crossing); err != nil {
			return err
		}
	}
	if len(dead) > 0 {
		if err := await(ctx, func(done session.Done) { r.local.DeadLetter(dead, false, done) }); err != nil {
			return err
		}
	}
	r.status.add(r.log, dying)
	r.forget(parcels)
	return nil
}

// route returns where a message goes, less the places where it has been. If it
// cannot go to one of them it goes to none, and has a fault.
func (r *run) route(ctx context.Context, p *parcel, here string, routes []template) (targets []target, looped bool, _ error) {
	if p.fault = r.refused[p.key]; p.fault != nil {
		return nil, false, nil
	}
	if p.depart(here) {
		return nil, true, nil
	}
	for i := range routes {
		t := target{provider: routes[i].Provider}
		var chosen bool
		if t.Destination, chosen, p.fault = routes[i].expand(p.Properties, r.variables); p.fault != nil {
			return nil, false, nil
		}
		if p.choseRoute = p.choseRoute || chosen; p.visited(r.placeOf(t)) {
			looped = true
			continue
		}
		aim := r.local.aim
		if t.provider != "" {
			aim = r.remotes[t.provider].aim
		}
		// A refused name that the message had no part in is the operator's to mend.
		err := at(t.provider, aim(ctx, t.Destination))
		if _, refused := errors.AsType[*refusal](err); refused && chosen {
			p.fault = err
			return nil, false, nil
		} else if err != nil {
			return nil, false, err
		}
		if !slices.Contains(targets, t) {
			targets = append(targets, t)
		}
	}
	return targets, looped, nil
}
