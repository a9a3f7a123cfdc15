package partition

import "time"

// On a slow disk even two clients that wait for their answers would take turns, with a round
// each, and so wait two syncs for every request. Both are back a moment after a commit,
// and a moment is cheap beside a slow sync. So the leader gives them one to share a round.
const (
	// slowCommit is long enough that a wait which ends a millisecond late is still short.
	slowCommit = 3 * time.Millisecond
	// A wait lasts this share of a commit at most.
	momentsInCommit = 4
	mostDoubt       = 256
)

// regulars are the clients of one kind of command, who are expected back after a commit.
type regulars struct {
	wanted int // commands that end the wait; zero outside one
	// doubt doubles when they do not come, and halves when they come and have company.
	// After a wait in vain, so many rounds go without one.
	doubt, rest int
}

// expect follows a slow commit of answered commands, behind which others are waiting.
func (r *regulars) expect(answered, waiting int) {
	switch {
	case r.rest > 0:
		r.rest--
	case answered > 0:
		r.wanted = answered + waiting
	}
}

// depart ends the wait, if there is one, with so many commands of this kind present.
func (r *regulars) depart(present int, shared bool) {
	switch {
	case r.wanted == 0:
	case present < r.wanted:
		r.doubt = min(2*r.doubt+1, mostDoubt)
		r.rest = r.doubt
	case shared:
		r.doubt /= 2
	}
	r.wanted = 0
}
