package jepsen

import (
	"slices"
	"testing"
	"time"
)

func TestSeedReplaysTheSchedule(t *testing.T) {
	first := Schedule(7, 3, time.Minute)
	if !slices.Equal(first, Schedule(7, 3, time.Minute)) {
		t.Error("one seed gave two schedules")
	}
	if slices.Equal(first, Schedule(8, 3, time.Minute)) {
		t.Error("two seeds gave one schedule")
	}
}

func TestScheduleIsPossibleVariedAndEndsHealed(t *testing.T) {
	for _, nodes := range []int{3, 5} {
		faults := map[int]Action{}
		used, mostDown := map[Action]bool{}, 0
		for _, step := range Schedule(1, nodes, time.Hour) {
			fault, faulty := faults[step.Node]
			switch {
			case !faulty && step.Action != Start && step.Action != Resume:
				faults[step.Node] = step.Action
			case fault == Pause && step.Action == Resume, (fault == Kill || fault == Stop) && step.Action == Start:
				delete(faults, step.Node)
			default:
				t.Fatalf("%v follows %q", step, fault)
			}
			used[step.Action], mostDown = true, max(mostDown, len(faults))
		}
		if len(faults) > 0 || len(used) != 5 || mostDown != nodes {
			t.Errorf("%d nodes: left %v, used %v, at most %d down", nodes, faults, used, mostDown)
		}
	}
}
