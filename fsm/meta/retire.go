package meta

import (
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// Retirement is a destination's deletion, or its move to another partition, while under way. It is committed
// before the partition is asked, and Conclude records the answer, so whichever
// node leads the metadata can finish it, and no two partitions ever take the
// destination's messages at once.
type Retirement struct {
	// Version is what the partition is to keep on the tombstone.
	Version uint64
	IfEmpty bool
	// Partition is where it goes, with these Values. Zero deletes it.
	Partition uint32
	Values    settings.Values
}

// Delete begins the Retirement that deletes a destination, if it has this Created.
// So a repeat does not delete a later destination of the same name.
type Delete struct {
	Destination message.Destination
	Created     uint64
	IfEmpty     bool
}

// Conclude ends the Retirement of this Version.
type Conclude struct {
	Destination message.Destination
	Version     uint64
	// Released is false if the partition refused, and keeps the destination.
	Released bool
}

func (c Delete) apply(s *State) error {
	switch d := s.catalog.byName.get(c.Destination); {
	case d == nil || d.Created != c.Created:
	case d.Retirement == nil:
		s.retire(*d, Retirement{IfEmpty: c.IfEmpty})
	case d.Retirement.Partition != 0 || d.Retirement.IfEmpty != c.IfEmpty:
		return refuse("%s is being moved or deleted", d.Name)
	}
	return nil
}

func (s *State) retire(d Destination, r Retirement) {
	s.catalog = s.catalog.draft()
	r.Version, d.Retirement = s.catalog.revision, &r
	s.catalog.put(d)
}

func (c Conclude) apply(s *State) error {
	old := s.catalog.byName.get(c.Destination)
	if old == nil || old.Retirement == nil || old.Retirement.Version != c.Version {
		return nil
	}
	next, r := s.catalog.draft(), old.Retirement
	s.catalog = next
	if c.Released && r.Partition == 0 {
		next.remove(removal{old.Name, next.revision})
		if len(old.aliases()) > 0 {
			next.retarget(old.Name, nil)
		}
		return nil
	}
	// After a refusal too, the newer Version makes a late repeat of the request harmless.
	d, own := *old, old.Values()
	d.Retirement, d.Version, d.Plain = nil, next.revision, false
	if c.Released {
		d, own = d.in(&s.layout.Groups[r.Partition]), r.Values
		if next.checkOwn(d.Name, own) != nil { // a new alias was taken meanwhile
			kept, _ := old.Values().Get("aliases")
			_ = own.Set("aliases", kept) // it was read once already
		}
	}
	next.setOwn(d, own)
	return nil
}
