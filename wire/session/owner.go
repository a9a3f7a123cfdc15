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

// This file keeps one user's client IDs and subscriptions from the other users.

// A client ID that begins with perUser is completed with the user's name, as in OpenMQ:
// ${u}app becomes ${u:ana}app. No client may give the completed form itself.
const perUser, completedPerUser = state.PerUser, "${u:"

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

// SetClientID takes an ID that no other connection in the cluster has, unless
// all that have it share it. An empty ID gives the old one up. A leading ${u} gets the user's name.
func (c *Connection) SetClientID(ctx context.Context, id string, shared bool) error {
	return setClientID(ctx, c, id, func(ctx context.Context, name string, home uint32) error {
		return c.pipe.call(ctx, &state.Claim{Name: name, Shared: shared}, home)
	})
}

func setClientID(ctx context.Context, c *Connection, id string, claim func(ctx context.Context, name string, home uint32) error) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := checkName("a client ID", id); err != nil {
		return err
	}
	if rest, found := strings.CutPrefix(id, perUser); found {
		id = perUserPrefix(c.options.Identity.Name) + rest
	} else if strings.HasPrefix(id, completedPerUser) {
		return fmt.Errorf("%w: a client ID cannot begin with %s; begin it with %s, and the broker puts in the user's name", ErrInvalid, completedPerUser, perUser)
	}
	const prefix = "client:"
	old, home := c.subscriptions.clientID(), c.pipe.node.Cluster.Home
	if old == id {
		return nil
	}
	if id != "" {
		if err := claim(ctx, prefix+id, home(id)); err != nil {
			return fmt.Errorf("client ID %w", about(id, err))
		}
	}
	if c.pipe.locked(func() { old, c.access.clientID = c.access.clientID, id }); old == "" {
		return nil
	}
	return c.pipe.call(ctx, &state.Release{Name: prefix + old}, home(old))
}

// lookUp returns the subscription with a key, once for each partition that has it.
func (s *subscriptions) lookUp(ctx context.Context, key string) (found []state.Subscription, err error) {
	results, err := s.pipe.callEach(ctx, &state.LookUp{Key: key}, s.everywhere()...)
	results = slices.DeleteFunc(results, absent)
	for _, r := range results {
		found = append(found, r.Subscription())
	}
	return found, firstRefusal(results, err)
}

// mayChange checks the right to resume what was found as want, to replace it, or to delete it if want
// is nil. It gives want its owner. Any user can take any client ID, so that protects nothing.
// It takes the lock.
func (s *subscriptions) mayChange(found []state.Subscription, want *state.Subscription) error {
	mayMake := func(sub state.Subscription) (err error) {
		if sub.Durable {
			_, err = s.access.authorize(target{name: message.Destination{Kind: message.Topic, Name: sub.Topic}}, settings.Read|settings.Create)
		}
		return err
	}
	// A bridge's subscription is shared only among the bridge's own connections.
	if want != nil && want.Durable && (!want.Shared || s.access.login.Internal) {
		want.Owner = s.access.owner()
	}
	resumes := false
	for _, old := range found {
		switch admin := s.access.isAdmin(); {
		case !admin && old.Owner != "" && old.Owner != s.access.owner():
			return fmt.Errorf("%w: the durable subscription with this client ID and name belongs to another user; "+
				"an admin can change that with quorate subscription set-owner", ErrForbidden)
		case admin && want != nil && !s.access.login.Internal && want.ClientID == old.ClientID:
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
func (s *subscriptions) literalKey(ctx context.Context, key string, want *state.Subscription) (string, error) {
	clientID, name := SubscriptionName(key)
	rest, completed := strings.CutPrefix(clientID, perUserPrefix(s.access.login.Name))
	if !completed || key != state.DurableKey(clientID, name) {
		return "", nil
	}
	literal := state.DurableKey(perUser+rest, name)
	found, err := s.lookUp(ctx, literal)
	switch {
	case err != nil || len(found) == 0:
		return "", err
	case found[0].ClientID == clientID:
		return literal, nil
	case found[0].ClientID != perUser+rest:
		return "", nil // another user has resumed it
	}
	own, err := s.lookUp(ctx, key)
	if err != nil {
		return "", err
	}
	if found[0].Key = key; len(own) == 0 && want != nil && want.Resumes(found[0]) {
		return literal, nil
	}
	s.pipe.node.Logger.Warn("a durable subscription from before ${u} was completed goes on collecting messages; "+
		"resume it with the topic and selector that it has, or use quorate subscription set-owner or delete",
		"client_id", perUser+rest, "subscription", name, "topic", found[0].Topic)
	return "", nil
}
