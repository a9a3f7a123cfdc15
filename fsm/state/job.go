package state

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// JobID names one purge, move or redrive. Its caller chooses it at random. Zero means none.
type JobID uint64

// job is what the log knows of one. Since it is replicated, its counts hold
// through a change of leader, and any node can cancel it.
type job struct {
	taken, returned uint64
	cancelled       bool
	usedAt          uint64 // a sweep
}

// touchJob returns a job, which it starts if need be, and keeps it for another hour.
func (s *State) touchJob(id JobID) *job {
	if id == 0 {
		return new(job)
	}
	if s.jobs[id] == nil {
		s.jobs[id] = new(job)
	}
	s.jobs[id].usedAt = s.sweeps
	return s.jobs[id]
}

func (s *State) cancelled(id JobID) bool { return s.jobs[id] != nil && s.jobs[id].cancelled }

// sweepJobs forgets the jobs that have had no step and no letter for an hour.
func (s *State) sweepJobs() {
	if len(s.jobs) == 0 {
		return
	}
	for _, box := range s.outboxes {
		for from := range box.senders {
			s.touchJob(from.job)
		}
	}
	for id, j := range s.jobs {
		if s.aged(j.usedAt, RememberedCleanups) {
			delete(s.jobs, id)
		}
	}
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
func (x *Outboxes) Job(id JobID) (p JobProgress) {
	s := (*State)(x)
	j := s.jobs[id]
	if j == nil {
		return p
	}
	for route, box := range s.outboxes {
		before := p.Waiting
		for from, letters := range box.senders {
			if from.job == id {
				p.Waiting += letters
			}
		}
		if p.Waiting > before {
			p.Routes = append(p.Routes, route)
		}
	}
	p.Done, p.Returned, p.Cancelled = int(j.taken-j.returned)-p.Waiting, int(j.returned), j.cancelled
	return p
}

// CancelJob makes every later Remove of a job take nothing, even if the job has yet to
// begin. Its letters become due for a Withdraw, which the leader proposes.
type CancelJob struct{ Job JobID }

func (*CancelJob) kind() byte                 { return kindCancelJob }
func (*CancelJob) operation()                 {}
func (c *CancelJob) append(dst []byte) []byte { return codec.AppendWord(dst, uint64(c.Job)) }

func (c *CancelJob) read(r *codec.Reader) {
	r.Require(format.V2)
	c.Job = JobID(r.Word())
}

func (c *CancelJob) apply(s *State, _ invocation) Result {
	s.touchJob(c.Job).cancelled = true
	s.observer.WorkPending()
	return Result{}
}

func appendJobs(dst []byte, s *State) []byte {
	for id, j := range sorted(s.jobs) {
		dst = codec.AppendUint(codec.AppendUint(codec.AppendWord(dst, uint64(id)), j.taken), j.returned)
		dst = codec.AppendUint(codec.AppendBool(dst, j.cancelled), j.usedAt)
	}
	return dst
}

func readJobs(r *codec.Reader, s *State) {
	for r.Len() > 0 && r.Err() == nil {
		id := JobID(r.Word())
		s.jobs[id] = &job{taken: r.Uint(), returned: r.Uint(), cancelled: r.Bool(), usedAt: r.Uint()}
	}
}
