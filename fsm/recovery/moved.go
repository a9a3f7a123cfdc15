// Package recovery analyses the states of a cluster that has stopped.
package recovery

import (
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

type (
	Findings  = state.Findings
	Suspect   = state.Suspect
	Loss      = state.Loss
	History   struct{}
	Partition struct {
		State   *state.State
		History *History
	}
)

func Record(s *state.State) *History                          { s.Remember(); return nil }
func Destinations(s *state.State) []message.Destination       { return s.Destinations() }
func Losses(s *state.State, lost func(state.Ref) bool) []Loss { return s.Losses(lost) }

func Reopen(partitions map[uint32]Partition) Findings {
	states := map[uint32]*state.State{}
	for id, p := range partitions {
		states[id] = p.State
	}
	return state.Reopen(states)
}
