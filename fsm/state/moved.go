package state

// The parts of a State.
type (
	Bodies       State
	Policies     State
	Queues       State
	Consumers    State
	Clients      State
	Outboxes     State
	Transactions State
	Transit      = OutboxCount
)

// Offline gives the changes that no log entry makes.
func Offline(s *State) *State { return s }
