package partition

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/watch"
)

// This file decides which destinations are refused as a disk nears its reserve. The limit on a backlog depends only
// on the disk's headroom. So the partitions that share a disk agree on it, and need not know of each other.

const (
	// A backlog may always take 1/leastShare of the headroom, and one that is being consumed 1/consumedShare.
	leastShare, consumedShare = 512, 16
	// A refused destination is accepted again once its backlog is 1/resumeShare below the limit.
	resumeShare = 8
	// maxRefuseBytes bounds the names in one state.Refuse. The others follow in the next.
	maxRefuseBytes = MaxCommandSize / 2
	// maxLogged bounds the destinations that get a log line of their own for one state.Refuse.
	maxLogged = 20
)

// backlogLimit returns how many bytes one backlog may hold. That is unit when the headroom is unit, and goes with
// the fifth power of the headroom. So one backlog can fill nearly all of a large disk, and yet thousands of
// small ones are stopped while there is still space for the logs of the destinations that go on.
func backlogLimit(headroom, unit int64) int64 {
	x := float64(max(headroom, 0)) / float64(unit)
	return max(int64(min(float64(unit)*x*x*x*x*x, math.MaxInt64/4)), headroom/leastShare)
}

// backlogReview is one look at all of a partition's backlogs.
type backlogReview struct {
	headroom, unit int64
	refused        map[message.Destination]bool
	// tooLarge has the destinations to refuse, each with its largest backlog.
	tooLarge map[message.Destination]int64
}

// limitOf leaves space for a backlog's records, which two snapshots hold while the newer is written.
func (r *backlogReview) limitOf(f state.Footprint) int64 {
	return backlogLimit(r.headroom-2*indexBytes*f.Messages, r.unit)
}

func (r *backlogReview) judge(f state.Footprint, limit int64) {
	if f.Bytes > limit || f.Bytes > limit-limit/resumeShare && r.refused[f.Destination] {
		r.tooLarge[f.Destination] = max(r.tooLarge[f.Destination], f.Bytes)
	}
}

// reviewBacklogs proposes the refusals that the disks call for, and reports stuck subscriptions to their nodes.
func (l *Leader) reviewBacklogs(disks diskReport) {
	if l.refusal != nil && len(l.refusal.answer) == 0 {
		return // the state does not show the last decision yet
	}
	refusals := l.state.Refusals
	r := backlogReview{
		headroom: disks.headroom, unit: min(l.config.DiskReserve, DefaultDiskReserve),
		refused: refusals.Backlogged(), tooLarge: map[message.Destination]int64{},
	}
	// Messages that wait for a refused target count against their origin, which would otherwise grow without limit.
	leaving := l.state.Outboxes.Footprints()
	for _, f := range leaving {
		r.judge(f, r.limitOf(f))
	}
	stuck := stuckReview{leader: l, least: r.unit / leastShare, progress: map[state.QueueID]progress{}}
	for f := range l.state.Queues.Footprints() {
		limit := r.limitOf(f)
		if stuck.follow(f, limit) {
			limit = max(limit, r.headroom/consumedShare)
		}
		f.Bytes += leaving[f.Destination].Bytes
		r.judge(f, limit)
	}
	stuck.finish()

	// A new leader that has not heard from every follower may not know of the disk that made a backlog too large.
	informed := disks.complete || time.Since(l.began) > 2*l.config.diskInterval()
	change := r.change(disks.low, informed)
	l.refuseAll(change.All)
	if !l.logMustShrink(disks.headroom) && change.All == refusals.All() && len(change.Add)+len(change.Remove) == 0 {
		return
	}
	l.logRefusals(change, &r)
	l.proposeRefusal(change)
}

// proposeRefusal puts a change of the refusals first in the next round.
func (l *Leader) proposeRefusal(change *state.Refuse) {
	l.refusal = &operation{Operation: change, answer: make(chan state.Result, 1)}
	l.operations = slices.Insert(l.operations, 0, l.refusal)
	watch.Wake(l.wake)
}

// logMustShrink reports whether the least headroom has fallen by a quarter, and leaves less space for a trailing log.
// A replica drops log only with a snapshot, and that takes a new entry. So an idle partition must be given one.
func (l *Leader) logMustShrink(headroom int64) bool {
	fallen := headroom < l.headroom-l.headroom/4
	if fallen || headroom > l.headroom {
		l.headroom = headroom
	}
	return fallen && headroom/trailingShare < l.config.TrailingBytes
}

// change returns what brings the refusals up to date, the largest backlogs first.
func (r *backlogReview) change(all, mayAccept bool) *state.Refuse {
	change, size := &state.Refuse{All: all}, 0
	fits := func(d message.Destination) bool {
		size += len(d.Name) + 4
		return size <= maxRefuseBytes
	}
	if all {
		return change // without any headroom, every backlog would be too large
	}
	for d := range r.refused {
		if r.tooLarge[d] == 0 && mayAccept && size < maxRefuseBytes/2 && fits(d) {
			change.Remove = append(change.Remove, d)
		}
	}
	added := slices.DeleteFunc(slices.Collect(maps.Keys(r.tooLarge)), func(d message.Destination) bool { return r.refused[d] })
	slices.SortFunc(added, func(a, b message.Destination) int { return cmp.Compare(r.tooLarge[b], r.tooLarge[a]) })
	for _, d := range added {
		if fits(d) {
			change.Add = append(change.Add, d)
		}
	}
	return change
}

func (l *Leader) logRefusals(change *state.Refuse, r *backlogReview) {
	logger := l.config.Logger
	for _, d := range change.Add[:min(len(change.Add), maxLogged)] {
		logger.Warn("a disk is near its reserve; sends to a destination with a large backlog are refused",
			"destination", d.String(), "backlog_bytes", r.tooLarge[d], "headroom_bytes", r.headroom)
	}
	for _, d := range change.Remove[:min(len(change.Remove), maxLogged)] {
		logger.Info("a destination's backlog fits the disks again, and it takes sends", "destination", d.String())
	}
	if max(len(change.Add), len(change.Remove)) > maxLogged {
		logger.Warn("not all changed destinations were logged", "refused", len(change.Add), "accepted", len(change.Remove))
	}
}

// refuseAll tells the nodes whether every send is refused, so that a transaction can fail before its commit.
func (l *Leader) refuseAll(refusing bool) {
	if l.refusing != refusing {
		l.refusing = refusing
		for _, s := range l.streams {
			s.pushSpace(refusing)
		}
	}
}

func (s *Stream) pushSpace(refusing bool) {
	kind := SpaceEvent
	if refusing {
		kind = NoSpaceEvent
	}
	s.push(Event{Kind: kind})
}

// stripBodies returns commands as they go into the log. The bodies of refused sends are left out. So are those of
// known duplicates, where a destination's settings ask for that.
func (l *Leader) stripBodies(commands [][]byte, now int64) [][]byte {
	refusing, pessimistic := l.refusing || l.state.Refusals.Any(), l.state.Policies.Pessimistic()
	if !refusing && !pessimistic {
		return commands
	}
	var decoder state.Decoder
	admitted := make([][]byte, len(commands))
	for i, command := range commands {
		if refusing {
			command = l.state.Refusals.StripData(&decoder, command, l.refusing)
		}
		if pessimistic {
			command = l.state.Policies.StripDuplicate(command, now)
		}
		admitted[i] = command
	}
	return admitted
}
