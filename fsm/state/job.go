package state

import (
	"maps"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// JobID names one purge, move or redrive. Its caller chooses it at random. Zero means none.
type JobID uint64

// job is the progress of a purge, move or redrive. Since it is replicated, its counts hold
// through a change of leader, and any node can cancel it.
type job struct {
	taken, returned uint64
	cancelled       bool
	usedAt          uint64 // the number of a cleanup
}

// touchJob returns a job, which it starts if need be, and keeps it for another hour.
func (ob *Outboxes) touchJob(id JobID) *job {
	if id == 0 {
		return new(job)
	}
	if ob.jobs[id] == nil {
		ob.jobs[id] = new(job)
	}
	ob.jobs[id].usedAt = ob.env.cleanups
	return ob.jobs[id]
}

func (ob *Outboxes) cancelled(id JobID) bool {
	return ob.jobs[id] != nil && ob.jobs[id].cancelled
}

// cleanup forgets the jobs that have had no step and no outbox entry for an hour.
func (ob *Outboxes) cleanup() {
	if len(ob.jobs) == 0 {
		return
	}
	for _, box := range ob.byRoute {
		for from := range box.counts {
			ob.touchJob(from.job)
		}
	}
	maps.DeleteFunc(ob.jobs, func(_ JobID, j *job) bool { return ob.env.aged(j.usedAt, RememberedCleanups) })
}

// JobProgress is what a job has done in one partition.
type JobProgress struct {
	// Done counts the messages that it has purged, or that have reached their target.
	Done int
	// Waiting counts those in outboxes, and Routes says in which.
	Waiting int
	Routes  []Route
	// Returned counts those that it took out and that a Withdraw took back.
	Returned  int
	Cancelled bool
}

// Job describes a job. One that is not known has done nothing.
func (ob *Outboxes) Job(id JobID) (p JobProgress) {
	j := ob.jobs[id]
	if j == nil {
		return p
	}
	for route, box := range ob.byRoute {
		before := p.Waiting
		for from, entries := range box.counts {
			if from.job == id {
				p.Waiting += entries
			}
		}
		if p.Waiting > before {
			p.Routes = append(p.Routes, route)
		}
	}
	p.Done, p.Returned, p.Cancelled = int(j.taken-j.returned)-p.Waiting, int(j.returned), j.cancelled
	return p
}

// CancelJob makes every later Remove of a job take nothing, even if the job has not begun yet. The leader then proposes
// a Withdraw for the job's outbox entries.
type CancelJob struct{ Job JobID }

func (*CancelJob) operation() {}
func (c *CancelJob) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(codec.Word(&c.Job))
}

func (c *CancelJob) apply(s *State, _ invocation) Result {
	s.Outboxes.touchJob(c.Job).cancelled = true
	s.env.observer.WorkPending()
	return Result{}
}

// Remove takes the named messages out of a queue, if they are still ready or scheduled, and answers with their Count.
// It does not touch what consumers and transactions hold.
type Remove struct {
	Queue QueueID
	// Reason is Purged or Shed, which discard; or Moved or Redriven, which send to Target.
	Reason   Disposition
	Target   Address
	Messages []Cursor
	// Job, if not zero, counts what is taken. Once it is cancelled, nothing is.
	Job JobID
}

func (*Remove) operation() {}

func (c *Remove) code(f *codec.Coder) {
	if f.Fields(codec.Uint(&c.Queue), codec.Byte(&c.Reason)); c.Reason.byOperator() {
		f.Fields(c.Target.code)
		f.Check(c.Target.Receives(), "bad target")
	} else {
		f.Check(c.Reason == Purged || c.Reason == Shed, "bad disposition")
	}
	if f.Fields(codec.List(&c.Messages, (*Cursor).code)); c.Job != 0 || f.Reading() && f.In.Len() > 0 {
		f.Require(format.V2)
		f.Fields(codec.Word(&c.Job))
		f.Check(c.Job != 0, "bad job")
	}
}

func (c *Remove) apply(s *State, _ invocation) Result {
	q, removed := s.Queues.byID[c.Queue], 0
	if q == nil || q.deleted || s.Outboxes.cancelled(c.Job) {
		return counted(0)
	}
	// A message that may still return to this queue counts as moved only once it has arrived.
	mayReturn := c.Job != 0 && s.Queues.origin(q.address()) == q
	for _, at := range c.Messages {
		r, due, ok := s.store.takeAt(q, at)
		if !ok {
			continue
		}
		removed++
		switch s.store.leave(q, r); c.Reason {
		case Purged:
			q.totals.Purged++
			s.Bodies.release(r)
		case Shed:
			q.totals.Dropped++
			s.Bodies.release(r)
		default:
			if !mayReturn {
				q.totals.Moved++
			}
			entry := OutboxEntry{Reason: c.Reason, Origin: q.address(), Record: r, Job: c.Job}
			if s.env.version >= format.V2 {
				entry.Due = due
			}
			s.Outboxes.post(Route{Address: c.Target}, entry)
		}
	}
	s.Outboxes.touchJob(c.Job).taken += uint64(removed)
	// A group may have been waiting for one of them.
	s.env.observer.Deliverable(q.id)
	return counted(removed)
}
