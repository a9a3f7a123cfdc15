package partition

import "github.com/quoratemq/quorate/fsm/state"

// What a leader's Duties use to finish work that involves other partitions.

// ID returns the partition's number.
func (l *Leader) ID() uint32 { return l.p.config.ID }

// Changed receives when Errands or DeadLetters may have something new.
func (l *Leader) Changed() <-chan struct{} { return l.errand }

// Errands returns the transactions that their drivers have left unfinished.
func (l *Leader) Errands() (doubts []state.Doubt, committed []state.Branch) {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	return l.p.state.Errands()
}

// DeadLetter is a message in the outbox, with its stored form.
type DeadLetter struct {
	state.DeadLetter
	Data []byte
}

// DeadLetters returns a page of the outbox, after a position.
func (l *Leader) DeadLetters(after uint64) ([]DeadLetter, error) {
	var letters []DeadLetter
	var bodies []body
	l.p.mu.Lock()
	for letter := range l.p.state.Outbox(after) {
		if len(letters) == MaxPageItems {
			break
		}
		letters, bodies = append(letters, DeadLetter{DeadLetter: letter}), append(bodies, l.p.bodyOf(letter.Record))
	}
	l.p.mu.Unlock()

	size := 0
	for i := range letters {
		if size >= pageBytes {
			return letters[:i], nil
		}
		data, err := l.p.read(bodies[i])
		if err != nil {
			return nil, err
		}
		letters[i].Data, size = data, size+len(data)
	}
	return letters, nil
}

// Transferred drops the outbox up to a position, with the next round.
func (l *Leader) Transferred(position uint64) {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	l.transferred = max(l.transferred, position)
	signal(l.wake)
}
