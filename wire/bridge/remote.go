package bridge

import (
	"context"
	"errors"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
)

// errHeuristicRollback means that an operator of the provider rolled back a prepared branch.
var errHeuristicRollback = errors.New("its branch was rolled back at the provider, after it had been prepared")

// errProviderChanged means that the provider's address or user changed while a decided batch was in doubt. The new
// broker does not know the branch, and that answer would be mistaken for "already committed".
var errProviderChanged = errors.New("a batch is in doubt at the broker or user that it had before: change it back")

// noBranchOwner is the branchOwner of a provider without XA.
const noBranchOwner = ""

// remote is one run's connection to a provider.
type remote interface {
	// close rolls back a branch that has not ended, and returns prefetched messages to the provider.
	close()
	// clusterID returns the ID of the provider's cluster, or "" if the provider is not Quorate.
	clusterID() string
	// branchOwner names the user and the broker that hold the prepared branches. No other would know of them.
	branchOwner() string

	// openProducer prepares a destination for send. It returns a *refusal if the provider rejects the destination.
	openProducer(ctx context.Context, d message.Destination) error
	// send begins a branch with messages in it.
	send(ctx context.Context, batch batchID, routed []routedMessage) error

	subscribe(ctx context.Context, d message.Destination) error
	// unsubscribe deletes the durable subscription to a topic, if there is one.
	unsubscribe(ctx context.Context, d message.Destination) error
	// receive begins a branch with up to limit messages in it. If none comes within the wait there is no branch.
	receive(ctx context.Context, batch batchID, limit int, wait time.Duration) ([]*sourceMessage, error)

	prepare(ctx context.Context, batch batchID) error
	// commit succeeds for an unknown branch only at the broker that was given the branch. rollBack always does.
	commit(ctx context.Context, batch batchID) error
	rollBack(ctx context.Context, batch batchID) error
	// prepared lists the bridge's batches that have a prepared branch there.
	prepared(ctx context.Context) ([]batchID, error)
}
