package admin

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// target is what a destination's ID names: a queue, a topic or a subscription.
type target struct {
	state.Address
	// partition and queue identify a subscription that is neither durable nor shared, and so has no key.
	partition uint32
	queue     state.QueueID
}

func (t target) subscription() bool { return t.Subscription != "" || t.queue != 0 }

func (t target) id() string {
	if !t.subscription() {
		return t.Destination.String()
	}
	return api.KindSubscription + ":" + base64.RawURLEncoding.EncodeToString(codec.Append(nil, t.code))
}

// code writes or reads the ID of a subscription.
func (t *target) code(f *codec.Coder) {
	f.Fields(&t.Destination.Name, &t.Subscription, &t.partition, codec.Uint(&t.queue))
}

// parseName reads "queue:NAME" or "topic:NAME".
func parseName(text string) (message.Destination, error) {
	kind, name, _ := strings.Cut(text, ":")
	switch kind {
	case api.KindQueue:
		return message.Destination{Kind: message.Queue, Name: name}, nil
	case api.KindTopic:
		return message.Destination{Kind: message.Topic, Name: name}, nil
	case api.KindSubscription:
		return message.Destination{}, errors.New("this takes a queue or a topic, not a subscription")
	}
	return message.Destination{}, fmt.Errorf("%.200q is neither queue:NAME nor topic:NAME", text)
}

func parseTarget(id string) (t target, err error) {
	if text, ok := strings.CutPrefix(id, api.KindSubscription+":"); ok {
		data, err := base64.RawURLEncoding.DecodeString(text)
		r := codec.NewReader(data)
		t.Destination.Kind = message.Topic
		r.Fields(t.code)
		if err != nil || r.Err() != nil || !t.subscription() {
			return target{}, noSuch(api.KindSubscription, text)
		}
	} else if t.Destination, err = parseName(id); err != nil {
		return target{}, invalid(err)
	}
	return t, invalid(t.Destination.Validate())
}

// find reads an ID and follows an alias. It fails for a queue or a topic that is not in the catalog.
// It does not check subscriptions and temporary destinations, which only their partitions record.
func (s *Cluster) find(ctx context.Context, r api.DestinationRef) (target, error) {
	t, err := parseTarget(r.Destination)
	if err != nil || t.subscription() || t.Destination.Temporary() {
		return t, err
	}
	d := s.Node.Catalog().Lookup(t.Destination)
	if d == nil && t.Destination == settings.DeadMessageQueue { // it is created on first use
		_, err := s.Node.Open(ctx, t.Destination, true)
		return t, err
	}
	if d == nil { // a client of another node may have just created it
		catalog, err := s.Node.Refresh(ctx)
		if err != nil {
			return t, err
		}
		if d = catalog.Lookup(t.Destination); d == nil {
			return t, noSuch(t.Destination.Kind.String(), t.Destination.Name)
		}
	}
	t.Destination = d.Name
	return t, nil
}

// findHolder is find for the routes that read or change messages. It refuses a subscription that is private to its consumer.
func (s *Cluster) findHolder(ctx context.Context, r api.DestinationRef) (target, error) {
	t, err := s.find(ctx, r)
	if err == nil && t.queue != 0 {
		err = refuse(http.StatusConflict, "a subscription that is neither durable nor shared belongs to its consumer; close its connection to end it")
	}
	return t, err
}
