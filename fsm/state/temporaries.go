package state

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

const (
	// temporaryCleanups keeps an absent owner's temporary destinations for 30 to 60 s.
	temporaryCleanups = 2
	// formerCleanups is how long a name is remembered after its destination has gone: a day.
	formerCleanups = 24 * RememberedCleanups
	// maxFormer bounds one user's remembered names. The bound is per user, so that nobody can push out another's.
	maxFormer = 1 << 14
	// temporariesPerEntry is how many an entry deletes of those that earlier ones left. It deletes as many again of its own.
	temporariesPerEntry = timedPerEntry / 2
)

// temporaries knows which temporary destinations exist, and which users have lately had one of each name.
//
// A reply-to says whose temporary destination it means; see message.Destination.ScopedTo. A name that an application
// passed on by other means does not. Such a name leads to a destination only if a single user has had it lately, so
// that a late message to it reaches no other user.
type temporaries struct {
	env    *env
	owners map[message.Destination]uint64 // client IDs
	// former has each user's names whose destinations have gone, oldest first.
	former map[string][]formerName
	// users has, by a name's hash, how often each user has that name in owners or in former.
	users map[uint64][]userCount
}

type formerName struct{ hash, cleanup uint64 }

type userCount struct {
	user  string
	count int
}

// missing reports whether d is a temporary destination that does not exist.
// Other destinations begin to exist in a partition when they are first used.
func (tm *temporaries) missing(d message.Destination) bool {
	if !d.Temporary() {
		return false
	}
	_, exists := tm.owners[d]
	return !exists
}

func (tm *temporaries) add(d message.Destination, owner *client) {
	if name, user := d.Unscoped(); user != "" && tm.missing(d) {
		tm.count(nameHash(name), user, 1)
	}
	tm.owners[d], owner.temporaries[d] = owner.id, struct{}{}
}

func (tm *temporaries) remove(d message.Destination, owner *client) {
	delete(owner.temporaries, d)
	delete(tm.owners, d)
	if name, user := d.Unscoped(); user != "" {
		hash := nameHash(name)
		if tm.count(hash, user, -1); tm.env.version >= format.V2 {
			tm.remember(user, formerName{hash, tm.env.cleanups})
		}
	}
}

func nameHash(d message.Destination) uint64 {
	sum := sha256.Sum256(d.Append(nil))
	return binary.BigEndian.Uint64(sum[:])
}

func (tm *temporaries) count(hash uint64, user string, by int) {
	list := tm.users[hash]
	i := slices.IndexFunc(list, func(u userCount) bool { return u.user == user })
	if i < 0 {
		i, list = len(list), append(list, userCount{user: user})
	}
	if list[i].count += by; list[i].count == 0 {
		list = slices.Delete(list, i, i+1)
	}
	if tm.users[hash] = list; len(list) == 0 {
		delete(tm.users, hash)
	}
}

func (tm *temporaries) remember(user string, name formerName) {
	if len(tm.former[user]) == maxFormer {
		tm.forgetOldest(user)
	}
	tm.former[user] = append(tm.former[user], name)
	tm.count(name.hash, user, 1)
}

func (tm *temporaries) forgetOldest(user string) {
	tm.count(tm.former[user][0].hash, user, -1)
	if tm.former[user] = tm.former[user][1:]; len(tm.former[user]) == 0 {
		delete(tm.former, user)
	}
}

func (tm *temporaries) cleanup() {
	for user := range tm.former {
		for len(tm.former[user]) > 0 && tm.env.aged(tm.former[user][0].cleanup, formerCleanups) {
			tm.forgetOldest(user)
		}
	}
}

// soleUser returns the user whose destination an unscoped name leads to, or "".
func (tm *temporaries) soleUser(d message.Destination) string {
	if list := tm.users[nameHash(d)]; len(list) == 1 && !tm.missing(d.ScopedTo(list[0].user)) {
		return list[0].user
	}
	return ""
}

// mayConsume says whether conn may consume from d. Only its owner may consume from a temporary destination.
func (cl *Clients) mayConsume(conn *connection, d message.Destination) Status {
	switch {
	case cl.temporaries.missing(d):
		return NoDestination
	case cl.queues.gone(d):
		return Gone
	case d.Temporary() && cl.temporaries.owners[d] != conn.client.id:
		return NotOwner
	}
	return OK
}

func (cl *Clients) destroyTemporary(d message.Destination) {
	cl.temporaries.remove(d, cl.byID[cl.temporaries.owners[d]])
	cl.queues.setPolicy(d, nil)
	for _, q := range cl.queues.at(Address{Destination: d}) {
		cl.consumers.deleteQueue(q)
	}
}

// destroyTemporaries deletes an absent client's temporary destinations. From version 2 on, an entry that has deleted
// many leaves the rest to later ones.
func (cl *Clients) destroyTemporaries(c *client) {
	limit := math.MaxInt
	if cl.env.version >= format.V2 {
		limit = 2*temporariesPerEntry - cl.env.spent.destroyed
	}
	cl.destroyUpTo(c, limit)
}

// destroyLeft goes on with what earlier entries left.
func (cl *Clients) destroyLeft() {
	for cl.leaving.Len() > 0 && cl.env.spent.destroyed < temporariesPerEntry {
		cl.destroyUpTo(*cl.leaving.Front(), temporariesPerEntry-cl.env.spent.destroyed)
	}
}

func (cl *Clients) destroyUpTo(c *client, limit int) {
	for _, d := range firstOf(c.temporaries, limit) {
		cl.destroyTemporary(d)
		cl.env.spent.destroyed++
	}
	if len(c.temporaries) > 0 {
		cl.leaving.Insert(c)
	} else {
		cl.leaving.Remove(c.OrderKey())
	}
}

// firstOf returns the first n of a set, in order. Sorting all of a large one would take too long.
func firstOf(set map[message.Destination]struct{}, n int) (first []message.Destination) {
	if n <= 0 {
		return nil
	}
	trim := func() {
		slices.SortFunc(first, message.Destination.Compare)
		first = first[:min(len(first), n)]
	}
	trimmed := false
	for d := range set {
		if trimmed && d.Compare(first[n-1]) > 0 {
			continue
		}
		if first = append(first, d); len(first)/2 > n {
			trim()
			trimmed = true
		}
	}
	trim()
	return first
}

func codeLeaving(s *State, f *codec.Coder) {
	each(f, slices.Collect(s.Clients.leaving.All()), func(c *client) {
		id := cmp.Or(c, new(client)).id
		if f.Fields(&id); f.Reading() && f.Check(s.Clients.byID[id] != nil, "an unknown client is leaving") {
			s.Clients.leaving.Insert(s.Clients.byID[id])
		}
	})
}

// CreateTemporary creates a temporary destination, or finds the connection's own.
type CreateTemporary struct{ Target }

func (c *CreateTemporary) apply(s *State, call invocation) Result {
	if !c.Destination.Temporary() {
		return Result{Status: Malformed}
	}
	me := call.conn.client
	if owner, exists := s.temporaries.owners[c.Destination]; exists && owner != me.id {
		if s.Clients.byID[owner].conn != nil {
			return Result{Status: InUse}
		}
		// Clients build these names from their local port, so a dead owner's name can come again.
		s.Clients.destroyTemporary(c.Destination)
	}
	s.temporaries.add(c.Destination, me)
	return Result{}
}

// DestroyTemporary deletes the connection's temporary destination with its messages.
type DestroyTemporary struct{ Target }

func (c *DestroyTemporary) apply(s *State, call invocation) Result {
	if !c.Destination.Temporary() {
		return Result{Status: Malformed}
	}
	status := s.Clients.mayConsume(call.conn, c.Destination)
	if status == OK {
		s.Clients.destroyTemporary(c.Destination)
	}
	return Result{Status: status}
}

// Probe answers NoDestination for a temporary destination that does not exist, and changes nothing.
// If the name is unscoped and leads to a user's destination, that user's name is the Data.
type Probe struct{ Target }

func (c *Probe) apply(s *State, _ invocation) Result {
	if !s.temporaries.missing(c.Destination) {
		return Result{}
	}
	if user := s.temporaries.soleUser(c.Destination); user != "" && s.env.version >= format.V2 {
		return Result{Status: NoDestination, Data: []byte(user)}
	}
	return Result{Status: NoDestination}
}
