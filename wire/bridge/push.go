package bridge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/session"
)

// push moves the messages of a destination in this cluster to their targets, until something fails.
func (r *run) push(ctx context.Context, from message.Destination) error {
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
		messages := r.local.take(idle, min(r.limit, batchMessages/len(r.spec.Routes)))
		if len(messages) == 0 {
			return r.checkEmptied(ctx, from)
		}
		err := r.move(ctx, messages, func(ctx context.Context) error { return r.pushBatch(ctx, from, messages) })
		if refused := refusalOf(err); refused != nil && !refused.final && len(messages) == 1 {
			r.local.Settle(session.Settlement{Tags: []session.Tag{refused.msg.tag}, Outcome: session.Failed}, nil) // so that redelivery_limit applies
		}
		if err != nil || r.local.buffered() > 0 {
			return err
		}
		return r.checkEmptied(ctx, from)
	})
}

func (r *run) pushBatch(ctx context.Context, from message.Destination, messages []*sourceMessage) error {
	var (
		forwardedCounts, deadCounts counts
		acks, dead                  []session.Tag
		routed                      = map[string][]routedMessage{}
		here                        = r.locationOf(target{Destination: from})
	)
	for _, msg := range messages {
		targets, looped, err := r.route(ctx, msg, here)
		if err != nil {
			return err
		}
		if msg.fault == nil && len(targets) == 0 && from.Kind == message.Queue {
			msg.fault = errLoop // a queue has no other copy, so it is dead-lettered and not dropped
		}
		tally := &forwardedCounts
		if msg.fault != nil {
			tally = &deadCounts
		}
		if looped {
			tally.looped++
		}
		if msg.fault != nil {
			if r.env.Node.Catalog().SettingsOf(from).DeadLetter == from || from == settings.DeadMessageQueue {
				return fmt.Errorf("message %s cannot cross, and has no further dead message queue: %w", msg.id, msg.fault)
			}
			deadCounts.noteDead(msg)
			dead = append(dead, msg.tag)
			continue
		}
		for _, t := range targets {
			routed[t.provider] = append(routed[t.provider], routedMessage{msg, t.Destination})
		}
		if acks = append(acks, msg.tag); len(targets) > 0 {
			forwardedCounts.forwarded++
		}
	}
	if len(acks) > 0 {
		sends := routed[""]
		delete(routed, "")
		providers := slices.Sorted(maps.Keys(routed))
		batch := r.newBatch(providers)
		for _, name := range providers {
			if err := r.remotes[name].send(ctx, batch, routed[name]); err != nil {
				return providerError(name, err)
			}
		}
		if err := r.complete(ctx, batch, providers, sends, acks, forwardedCounts); err != nil {
			return err
		}
	}
	if len(dead) > 0 {
		if err := r.local.settle(ctx, session.Settlement{Tags: dead, Outcome: session.Rejected}); err != nil {
			return err
		}
	}
	r.status.add(r.log, deadCounts)
	return nil
}

// route returns a message's targets, without those that it has already visited. If one target cannot be used, it
// returns none and sets the message's fault.
func (r *run) route(ctx context.Context, msg *sourceMessage, here string) (targets []target, looped bool, _ error) {
	if msg.fault = r.refused[msg.key]; msg.fault != nil {
		return nil, false, nil
	}
	if msg.recordHop(here) {
		return nil, true, nil
	}
	for _, route := range r.spec.Routes {
		t, chosen, err := r.spec.targetOf(route, msg.Properties)
		if msg.fault = err; err != nil {
			return nil, false, nil
		}
		if msg.choseRoute = msg.choseRoute || chosen; msg.visited(r.locationOf(t)) {
			looped = true
			continue
		}
		openProducer := r.local.openProducer
		if t.provider != "" {
			openProducer = r.remotes[t.provider].openProducer
		}
		// A refused name is the message's fault only if its properties chose that name. Otherwise the configuration is
		// wrong.
		err = providerError(t.provider, openProducer(ctx, t.Destination))
		if _, refused := errors.AsType[*refusal](err); refused && chosen {
			msg.fault = err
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
