package admin

import (
	"net/http"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

// setOwner gives a durable subscription to a user, and returns it under the ID that it then has.
func (s *destinationRoutes) setOwner(c *Call, r api.NewOwner) (d api.Destination, err error) {
	c.Note("owner", r.Owner)
	t, stats, err := s.statsOf(c, r.DestinationRef, false)
	if err != nil {
		return d, err
	}
	if _, exists := s.Node.Catalog().User(r.Owner); !exists {
		return d, noSuch("user", r.Owner)
	}
	if t.Subscription == "" {
		return d, errHasNoOwner
	}
	old := stats[0]
	if !old.Counted {
		return d, errSilent(old.Partition)
	}
	clientID, name := session.SubscriptionName(t.Subscription)
	change := state.Reassign{Key: t.Subscription, ClientID: session.ClientIDFor(r.Owner, clientID, old.Owner)}
	if change.NewKey = state.DurableKey(change.ClientID, name); !old.Durable || old.Shared && change.NewKey == change.Key {
		return d, errHasNoOwner
	}
	if !old.Shared {
		change.Owner = r.Owner
	}
	if err := s.checkKeyIsFree(c, change, message.Destination{Kind: message.Topic, Name: old.Topic}); err != nil {
		return d, err
	}
	if err := s.Jobs.Reassign(c, change); err != nil {
		return d, err
	}
	t.Subscription = change.NewKey
	return s.destination(c, api.DestinationRef{Destination: t.id()})
}

var errHasNoOwner = refuse(http.StatusConflict, "only a durable subscription has an owner, and a shared one only if its client ID includes a user's name")

// checkKeyIsFree looks in every partition, since a subscription with the new key may be on any topic.
func (s *destinationRoutes) checkKeyIsFree(c *Call, change state.Reassign, topic message.Destination) error {
	if change.NewKey == change.Key {
		return nil
	}
	others, err := s.Inspector.DestinationStats(c, partition.StatsQuery{Address: state.Address{Subscription: change.NewKey}})
	if err != nil {
		return err
	}
	for _, other := range others {
		if !other.Counted {
			return errSilent(other.Partition)
		}
	}
	// A subscription to the same wildcard that is in only some partitions is this one: an earlier attempt renamed it there.
	if len(others) > 0 && (others[0].Topic != topic.Name || len(others) == len(s.Node.InitialPartitions()) || !topic.Wildcard()) {
		return refuse(http.StatusConflict, "the client ID %q has a subscription of that name already; drain and delete that one first", change.ClientID)
	}
	return nil
}
