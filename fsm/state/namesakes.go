package state

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// A reply-to says whose temporary destination it means; see message.Destination.ScopedTo. A name
// that an application passed on by other means does not. It leads to a destination only if a single
// user has had that name lately, so that a late message to it reaches no other user.
const (
	// formerSweeps is how long a name counts once its destination has gone: a day.
	formerSweeps = 24 * 60 * 60 * 1000 / CleanupMillis
	// maxFormer bounds one user's such names. Each user has its own, so that nobody can push another's out.
	maxFormer = 1 << 14
)

// namesakes knows which users have, or lately had, a temporary destination of each name.
type namesakes struct {
	// former has each user's names whose destinations have gone, oldest first.
	former map[string][]formerName
	// users has, by a name's hash, how often each user has it in former or among the existing destinations.
	users map[uint64][]userCount
}

type formerName struct{ hash, sweep uint64 }

type userCount struct {
	user  string
	count int
}

func newNamesakes() namesakes {
	return namesakes{former: map[string][]formerName{}, users: map[uint64][]userCount{}}
}

func nameHash(d message.Destination) uint64 {
	sum := sha256.Sum256(appendDestination(nil, d))
	return binary.BigEndian.Uint64(sum[:])
}

func (n *namesakes) count(hash uint64, user string, by int) {
	list := n.users[hash]
	i := slices.IndexFunc(list, func(u userCount) bool { return u.user == user })
	if i < 0 {
		i, list = len(list), append(list, userCount{user: user})
	}
	if list[i].count += by; list[i].count == 0 {
		list = slices.Delete(list, i, i+1)
	}
	if n.users[hash] = list; len(list) == 0 {
		delete(n.users, hash)
	}
}

// created notes a destination that has come to exist.
func (n *namesakes) created(d message.Destination) {
	if name, user := d.Unscoped(); user != "" {
		n.count(nameHash(name), user, 1)
	}
}

func (s *State) rememberName(gone message.Destination) {
	if name, user := gone.Unscoped(); user != "" {
		hash := nameHash(name)
		if s.namesakes.count(hash, user, -1); s.entryVersion >= format.V2 {
			s.namesakes.remember(user, formerName{hash, s.sweeps})
		}
	}
}

func (n *namesakes) remember(user string, name formerName) {
	if len(n.former[user]) == maxFormer {
		n.forgetOldest(user)
	}
	n.former[user] = append(n.former[user], name)
	n.count(name.hash, user, 1)
}

func (n *namesakes) forgetOldest(user string) {
	n.count(n.former[user][0].hash, user, -1)
	if n.former[user] = n.former[user][1:]; len(n.former[user]) == 0 {
		delete(n.former, user)
	}
}

func (s *State) sweepNames() {
	n := &s.namesakes
	for user := range n.former {
		for len(n.former[user]) > 0 && s.aged(n.former[user][0].sweep, formerSweeps) {
			n.forgetOldest(user)
		}
	}
}

// soleUser returns the user whose destination an unscoped name leads to, or "".
func (s *State) soleUser(d message.Destination) string {
	if list := s.namesakes.users[nameHash(d)]; len(list) == 1 && !s.missing(d.ScopedTo(list[0].user)) {
		return list[0].user
	}
	return ""
}

func appendFormerNames(dst []byte, s *State) []byte {
	for user, names := range sorted(s.namesakes.former) {
		dst = codec.AppendList(codec.AppendString(dst, user), names, func(dst []byte, name formerName) []byte {
			return codec.AppendUint(codec.AppendWord(dst, name.hash), name.sweep)
		})
	}
	return dst
}

func readFormerNames(r *codec.Reader, s *State) {
	for r.Len() > 0 && r.Err() == nil {
		user := r.Text()
		for n := r.Count(); n > 0 && r.Err() == nil; n-- {
			s.namesakes.remember(user, formerName{r.Word(), r.Uint()})
		}
	}
}
