// Package fault plans faults for a cluster, and injects them. It needs no root.
//
// A plan depends on its seed alone. It may take every node away for a while, but it
// destroys at most one copy of anything, so a correct cluster loses nothing and
// becomes whole again.
package fault

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// Kind names a fault.
type Kind string

// The kinds. docs/internals/testing.md says what each does.
const (
	Kill        Kind = "kill"
	KillLeader  Kind = "kill-leader"
	KillAll     Kind = "kill-all"
	Terminate   Kind = "terminate"
	Pause       Kind = "pause"
	Isolate     Kind = "isolate"
	Halves      Kind = "halves"
	OneWay      Kind = "one-way"
	Bridge      Kind = "bridge"
	Flapping    Kind = "flapping"
	SlowLinks   Kind = "slow-links"
	ClockJump   Kind = "clock-jump"
	PowerCut    Kind = "power-cut"
	PowerCutAll Kind = "power-cut-all"
	Damage      Kind = "damage"
	LowDisk     Kind = "low-disk"
	FullDisk    Kind = "full-disk"
	StalledDisk Kind = "stalled-disk"
	Wipe        Kind = "wipe"
	Join        Kind = "join"
	Drain       Kind = "drain"
	Remove      Kind = "remove"
	CutClients  Kind = "cut-clients"
)

// Kinds returns every kind.
func Kinds() []Kind {
	return []Kind{
		Kill, KillLeader, KillAll, Terminate, Pause, Isolate, Halves, OneWay, Bridge, Flapping, SlowLinks, ClockJump,
		PowerCut, PowerCutAll, Damage, LowDisk, FullDisk, StalledDisk, Wipe, Join, Drain, Remove, CutClients,
	}
}

// destroys reports whether a fault takes a copy away for good.
func (k Kind) destroys() bool { return k == Damage || k == Wipe || k == Remove }

// Fault is one step of a plan.
type Fault struct {
	Kind       Kind
	At, Length time.Duration
	// Seed makes the fault's own choices, such as its victim.
	Seed uint64
}

func (f Fault) String() string { return fmt.Sprintf("%s at %v for %v", f.Kind, f.At, f.Length) }

// maxJoins keeps a run cheap.
const maxJoins = 2

// Plan returns count faults of the given kinds, by time, in episodes of one to three
// that overlap. It returns fewer only if none of the kinds may be used again.
func Plan(seed uint64, count int, kinds []Kind) (plan []Fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(least, most int) time.Duration {
		return time.Duration(least+random.IntN(most-least)) * time.Millisecond
	}
	kinds = slices.Clone(kinds)
	var calm time.Duration // when the last episode ends
	for joins := 0; len(plan) < count && len(kinds) > 0; {
		at := calm + between(200, 900)
		for n := 1 + random.IntN(3); n > 0 && len(plan) < count && len(kinds) > 0; n-- {
			f := Fault{Kind: kinds[random.IntN(len(kinds))], At: at, Seed: random.Uint64()}
			// The lengths range from less than an election, through more than a session's lease, to long enough for a
			// node to drop its clients.
			switch roll := random.IntN(50); {
			case roll < 12:
				f.Length = between(20, 300)
			case roll < 40:
				f.Length = between(300, 1500)
			case roll < 49:
				f.Length = between(2000, 3500)
			default:
				f.Length = between(6000, 9000)
			}
			if f.Kind == Join {
				joins++
			}
			kinds = slices.DeleteFunc(kinds, func(k Kind) bool { return k.destroys() && f.Kind.destroys() || k == Join && joins == maxJoins })
			plan, calm = append(plan, f), max(calm, at+f.Length)
			at += between(0, int(f.Length.Milliseconds()))
		}
	}
	return plan
}
