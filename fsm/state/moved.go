package state

// Transit is OutboxCount.
type Transit = OutboxCount
