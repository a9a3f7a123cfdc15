package partition

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
)

const (
	// maxWaiting is how many outbox entries may wait for a target before a job takes no more for it. So a full
	// target leaves the messages in their queue, and a cancel has few to take back.
	maxWaiting = 2 * MaxPageItems
	// waitingPause keeps a caller that loops from spinning meanwhile.
	waitingPause = 10 * time.Millisecond
	// maxTargets bounds the origins that one step redrives to, each of which takes a round.
	maxTargets = 16
)

// Action is what a job does with the messages that it selects.
type Action uint8

// The actions.
const (
	// Purge discards them.
	Purge Action = iota + 1
	// Move sends them to the Target.
	Move
	// Redrive sends dead messages back to the queue or the subscription that they died in.
	Redrive
	// shed discards the transient ones.
	shed
)

var reasons = [...]state.Disposition{Purge: state.Purged, Move: state.Moved, Redrive: state.Redriven, shed: state.Shed}

// JobStep asks for one step of an action on the ready and scheduled messages at an
// address. What consumers and transactions hold is left alone.
type JobStep struct {
	Address  state.Address
	Action   Action
	Selector string
	// Target is a queue, for Move.
	Target message.Destination
	// Only, unless nil, limits the job to a selection that Count gave.
	Only *Selection
	// Gone is the origins whose messages a redrive leaves.
	Gone []state.Address
	// Job, if not zero, names the job in the log, which counts what it takes. A cancelled job takes nothing more.
	Job state.JobID
	// Limit, if not zero, is the most messages for this step to take.
	Limit int
	// From is zero, or the Next of the step before, which another leader may have taken.
	From Bookmark
}

// Bookmark is how far a job has come.
type Bookmark struct {
	// Queue is the first that is not done. Its scheduled messages go first.
	Queue  state.QueueID
	Cursor state.Cursor
	// Horizon is zero until those are done. Then it is the serial number from which arrivals are ignored, so that the job ends.
	Horizon uint64
}

// JobStepResult is what one step did.
type JobStepResult struct {
	Count int
	// Skipped counts the selected messages that have no origin to be redriven to, or whose origin is Gone.
	Skipped int
	More    bool
	// Waiting says that the step stopped because a target has yet to take what it was sent before.
	Waiting bool
	Next    Bookmark
}

// Check fails with ErrInvalid if the request could never succeed.
func (s JobStep) Check() error {
	_, err := s.compile()
	return err
}

func (s JobStep) compile() (*selector.Selector, error) {
	compiled, err := selector.Compile(s.Selector)
	switch {
	case err != nil:
	case s.Action < Purge || s.Action > shed || s.Limit < 0 || s.Address == state.Address{}:
		err = errors.New("a job needs an address, an action and no negative limit")
	case s.Action != Move:
	case s.Target.Kind != message.Queue || s.Target.Temporary() || s.Target == s.Address.Destination:
		err = fmt.Errorf("messages can be moved only to another queue that is not temporary, not to %q", s.Target)
	default:
		err = s.Target.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return compiled, nil
}

// RunJobStep takes one step of bounded size, so that other work goes on between steps. It fails with
// ErrNotLeader, ErrNoSubscription or ErrInvalid. A step may be repeated: no message is taken twice.
func (o Operator) RunJobStep(ctx context.Context, s JobStep) (JobStepResult, error) {
	compiled, err := s.compile()
	if err != nil {
		return JobStepResult{}, err
	}
	step := jobRunner{m: o.m, JobStep: s, selector: compiled}
	var ids []state.QueueID
	err = o.m.leading(func(*Leader) {
		ids = step.queues()
		step.locate(ids)
	})
	switch {
	case err != nil:
		return JobStepResult{}, err
	case len(ids) == 0 && s.Address.Subscription != "" && s.Only == nil:
		return JobStepResult{}, ErrNoSubscription
	case step.From.Queue == 0:
		return JobStepResult{}, nil
	}
	return step.take(ctx, ids[len(ids)-1])
}

// queues returns those that the job may take from. It must be called under the mutex.
func (s *jobRunner) queues() []state.QueueID {
	// A move whose messages come back has lost its target.
	if job := s.m.state.Outboxes.Job(s.Job); job.Cancelled || s.Action == Move && job.Returned > 0 {
		return nil
	}
	return slices.DeleteFunc(s.m.state.Queues.At(s.Address), func(id state.QueueID) bool {
		return s.Only != nil && (s.Only.Queue != id || s.Only.Incarnation != s.m.config.Incarnation)
	})
}

// jobRunner runs one JobStep.
type jobRunner struct {
	m *machine
	JobStep
	selector *selector.Selector

	page     messagePage
	removals []*state.Remove
	done     JobStepResult
}

// locate finds the step's messages, under the mutex. It leaves From.Queue zero if the job is over.
func (s *jobRunner) locate(ids []state.QueueID) {
	at, same := slices.BinarySearch(ids, s.From.Queue)
	if at == len(ids) {
		s.From = Bookmark{}
		return
	} else if !same {
		s.From = Bookmark{Queue: ids[at]}
	}
	if s.From.Horizon == 0 {
		if s.page = listPage(s.m.state, s.From.Queue, state.PhaseScheduled, s.From.Cursor, MaxPageItems); len(s.page.messages) > 0 || s.page.more {
			return
		}
		s.From.Cursor, s.From.Horizon = state.Cursor{}, s.m.state.Queues.LastSerial()+1
	}
	s.page = listPage(s.m.state, s.From.Queue, state.PhaseReady, s.From.Cursor, MaxPageItems)
	if next := s.page.next.SortKey; s.page.more && next.Serial() >= s.From.Horizon {
		s.page.next.SortKey = state.LevelStart(next.Level() + 1)
	}
}

// take removes the located messages, and says where the next step starts. last is the job's last queue.
func (s *jobRunner) take(ctx context.Context, last state.QueueID) (JobStepResult, error) {
	if err := s.choose(); err != nil {
		return JobStepResult{}, err
	}
	for _, removal := range s.removals {
		result, err := Operator{s.m}.operate(ctx, removal)
		if err := errorOf(result, err); err != nil {
			return JobStepResult{}, err
		}
		s.done.Count += result.Count()
	}
	s.done.More, s.done.Next = true, s.From
	switch n := len(s.page.messages); {
	case s.page.more:
		s.done.Next.Cursor = s.page.next
	case s.From.Horizon == 0:
		s.done.Next.Cursor = s.page.messages[n-1].Cursor
		s.done.Next.Cursor.SortKey++
	default:
		s.done.More, s.done.Next = s.From.Queue < last, Bookmark{Queue: s.From.Queue + 1}
	}
	if s.done.Waiting && s.done.Count == 0 && !clock.Sleep(ctx, waitingPause) {
		return JobStepResult{}, ctx.Err()
	}
	return s.done, nil
}

// choose sorts the selected messages into removals, and ends the page where the step must stop.
func (s *jobRunner) choose() error {
	var m message.Message
	chosen, scanned, nowhere := 0, 0, map[state.Address]bool{{}: true}
	for _, origin := range s.Gone {
		nowhere[origin] = true
	}
	for _, at := range s.page.messages {
		if s.From.Horizon != 0 && at.Record.SortKey.Serial() >= s.From.Horizon || s.Action == shed && !at.Record.Transient() {
			continue
		}
		if s.Only != nil && !s.Only.Has(at.Record) {
			continue
		}
		if scanned >= scanBytes || chosen == s.Limit && s.Limit > 0 {
			s.page.stopAt(at)
			break
		}
		if s.selector != nil || s.Action == Redrive {
			scanned += int(at.body.first.Length)
			if matched, err := s.m.bodies.matches(at.body.first, s.selector, &m); err != nil {
				return err
			} else if !matched {
				continue
			}
		}
		target := state.Address{Destination: s.Target}
		if s.Action == Redrive {
			if target = originOf(&m); nowhere[target] {
				s.done.Skipped++
				continue
			}
		}
		removal := s.removal(target)
		if removal == nil {
			s.page.stopAt(at)
			break
		}
		removal.Messages, chosen = append(removal.Messages, at.Cursor), chosen+1
	}
	return nil
}

// removal returns the step's command for a target, or nil if it can have none.
func (s *jobRunner) removal(target state.Address) *state.Remove {
	if i := slices.IndexFunc(s.removals, func(r *state.Remove) bool { return r.Target == target }); i >= 0 {
		return s.removals[i]
	}
	s.m.mu.Lock()
	s.done.Waiting = (s.Action == Move || s.Action == Redrive) && s.m.state.Outboxes.Waiting(state.Route{Address: target}) >= maxWaiting
	s.m.mu.Unlock()
	if s.done.Waiting || len(s.removals) == maxTargets {
		return nil
	}
	removal := &state.Remove{Queue: s.From.Queue, Reason: reasons[s.Action], Target: target, Job: s.Job}
	s.removals = append(s.removals, removal)
	return removal
}
