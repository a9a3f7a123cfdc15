package bridge

import (
	"context"
	"errors"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
)

// errOverruled means that somebody at the provider rolled back a prepared branch.
var errOverruled = errors.New("its branch was rolled back at the provider, after it had been prepared")

// errRepointed is about a decided batch. To another broker its branch would be unknown, which is how a committed one looks.
var errRepointed = errors.New("a batch is in doubt at the broker or user that it had before: change it back")

// noCustodian is that of a provider that keeps no branches.
const noCustodian = ""

// remote is one run's connection to a provider.
type remote interface {
	// close gives up a branch that has not ended, and what was fetched ahead.
	close()
	// broker returns the ID of the provider's cluster, if it tells one.
	broker() string
	// custodian names who keeps its prepared branches. Another would know nothing of them.
	custodian() string

	// aim readies a destination for send. A *refusal is about that destination.
	aim(ctx context.Context, d message.Destination) error
	// send begins a branch with messages in it.
	send(ctx context.Context, batch batchID, shipments []shipment) error

	subscribe(ctx context.Context, d message.Destination) error
	// unsubscribe deletes the durable subscription to a topic, if there is one.
	unsubscribe(ctx context.Context, d message.Destination) error
	// receive begins a branch with up to limit messages in it. If none comes within the wait there is no branch.
	receive(ctx context.Context, batch batchID, limit int, wait time.Duration) ([]*parcel, error)

	prepare(ctx context.Context, batch batchID) error
	// commit succeeds for a branch that is gone only if the broker that had it says so. rollBack always does.
	commit(ctx context.Context, batch batchID) error
	rollBack(ctx context.Context, batch batchID) error
	// prepared lists the bridge's batches that have a prepared branch there.
	prepared(ctx context.Context) ([]batchID, error)
}
