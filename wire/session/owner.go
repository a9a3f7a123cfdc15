package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
)

// What keeps one user's client IDs and subscriptions from the others.

// A client ID that begins with perUser is completed with the user's name, as in OpenMQ:
// ${u}app becomes ${u:ana}app. No client may give the completed form itself.
const perUser, completedPerUser = state.PerUser, "${u:"

// owner is the name under which the connection owns things. Guest owns nothing,
// so that its applications keep their subscriptions once they log in as users.
func (c *Connection) owner() string {
	if c.options.Identity.Guest {
		return ""
	}
	return c.options.Identity.Name
}

func perUserPrefix(user string) string { return completedPerUser + user + "}" }

// ClientIDFor returns the client ID under which a user reaches a subscription that owner has under clientID.
func ClientIDFor(user, clientID, owner string) string {
	rest, found := strings.CutPrefix(clientID, perUserPrefix(owner)) // a user's name may have a brace
	if !found && (strings.HasPrefix(clientID, perUser) || strings.HasPrefix(clientID, completedPerUser)) {
		_, rest, found = strings.Cut(clientID, "}")
	}
	if !found {
		return clientID
	}
	return perUserPrefix(user) + rest
}

func (c *Connection) completeClientID(id string) (string, error) {
	if rest, found := strings.CutPrefix(id, perUser); found {
		return perUserPrefix(c.options.Identity.Name) + rest, nil
	}
	if strings.HasPrefix(id, completedPerUser) {
		return "", fmt.Errorf("%w: a client ID cannot begin with %s; begin it with %s, and the broker puts in the user's name", ErrInvalid, completedPerUser, perUser)
	}
	return id, nil
}

// lookUp returns the subscription with a key, once for each partition that has it.
func (c *Connection) lookUp(ctx context.Context, key string) (found []state.Subscription, err error) {
	results, err := c.callEach(ctx, c.broker.cluster.InitialPartitions(), &state.LookUp{Key: key})
	results = slices.DeleteFunc(results, absent)
	for _, r := range results {
		found = append(found, r.Subscription())
	}
	if err != nil {
		return nil, err
	}
	return found, firstRefusal(results)
}

// mayChange checks the right to resume what was found as want, to replace it, or to delete it if want
// is nil. It gives want its owner. Any user can take any client ID, so that protects nothing.
func (c *Connection) mayChange(found []state.Subscription, want *state.Subscription) error {
	mayMake := func(sub state.Subscription) (err error) {
		if sub.Durable {
			_, err = c.authorize(place{name: message.Destination{Kind: message.Topic, Name: sub.Topic}}, settings.Read|settings.Create)
		}
		return err
	}
	// A bridge's subscription is shared only among the bridge's own connections.
	if want != nil && want.Durable && (!want.Shared || c.options.Identity.Internal) {
		want.Owner = c.owner()
	}
	resumes := false
	for _, old := range found {
		switch admin := c.isAdmin(); {
		case !admin && old.Owner != "" && old.Owner != c.owner():
			return fmt.Errorf("%w: the durable subscription with this client ID and name belongs to another user; "+
				"an admin can change that with quorate subscription set-owner", ErrForbidden)
		case admin && want != nil && !c.options.Identity.Internal && want.ClientID == old.ClientID:
			want.Owner = old.Owner // an admin who looks in must not lock the application out
		}
		if want != nil && want.Resumes(old) {
			resumes = true
		} else if err := mayMake(old); errors.Is(err, ErrForbidden) {
			return fmt.Errorf("%w: replacing or deleting a durable subscription needs the rights to read and create on its topic", ErrForbidden)
		} else if err != nil {
			return err
		}
	}
	if want == nil || resumes {
		return nil
	}
	return mayMake(*want)
}

// literalKey is for the durable subscriptions that format 1 stored under a client ID such as
// ${u}app, not completed. The first user to resume one keeps it, under that key, with its backlog.
//
// It returns that key if the subscription is this user's, or if want would resume it. Else it returns "".
func (c *Connection) literalKey(ctx context.Context, key string, want *state.Subscription) (string, error) {
	clientID, name := SubscriptionName(key)
	rest, completed := strings.CutPrefix(clientID, perUserPrefix(c.options.Identity.Name))
	if !completed || key != state.DurableKey(clientID, name) {
		return "", nil
	}
	literal := state.DurableKey(perUser+rest, name)
	found, err := c.lookUp(ctx, literal)
	switch {
	case err != nil || len(found) == 0:
		return "", err
	case found[0].ClientID == clientID:
		return literal, nil
	case found[0].ClientID != perUser+rest:
		return "", nil // another user has resumed it
	}
	own, err := c.lookUp(ctx, key)
	if err != nil {
		return "", err
	}
	if found[0].Key = key; len(own) == 0 && want != nil && want.Resumes(found[0]) {
		return literal, nil
	}
	c.broker.log.Warn("a durable subscription from before ${u} was completed goes on collecting messages; "+
		"resume it with the topic and selector that it has, or use quorate subscription set-owner or delete",
		"client_id", perUser+rest, "subscription", name, "topic", found[0].Topic)
	return "", nil
}
