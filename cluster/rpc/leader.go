package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
)

const (
	// maxMetadataCalls bounds one node's calls under way to the metadata leader.
	maxMetadataCalls = 64
	// FirstAttemptTimeout is how long a call first waits for a supposed metadata leader, which may be frozen.
	FirstAttemptTimeout = time.Second
	// MaxRetryPause is the longest pause between two attempts.
	MaxRetryPause = 200 * time.Millisecond
)

// Retry repeats attempt, with growing pauses, until it succeeds, is refused or is unsupported. It returns
// ErrClosed if the node shuts down first. If ctx ends first, it returns what timedOut makes of the last error.
func (e *Endpoint) Retry(ctx context.Context, attempt func(context.Context) error, timedOut func(last error) error) error {
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.ctx, cancel)()
	pauses := clock.Backoff(5*time.Millisecond, MaxRetryPause)
	for {
		switch err := attempt(running); {
		case err == nil || IsRefused(err) || errors.Is(err, errors.ErrUnsupported):
			return err
		case clock.Sleep(running, pauses.NextBackOff()):
		case ctx.Err() == nil:
			return ErrClosed
		default:
			return timedOut(err)
		}
	}
}

// PartitionMethod is a call to the leader of a partition.
type PartitionMethod[Q, A any] struct{ Name string }

// Handle makes a node serve the method. h must fail if the node does not lead the partition.
func (m PartitionMethod[Q, A]) Handle(e *Endpoint, h func(ctx context.Context, partition uint32, q Q) (A, error)) {
	register(e, m.Name, h)
}

// Call finds the leader and calls it, through elections; see Retry.
func (m PartitionMethod[Q, A]) Call(ctx context.Context, e *Endpoint, partition uint32, q Q) (a A, err error) {
	err = e.Retry(ctx, func(ctx context.Context) error {
		node, changed, err := e.config.PartitionLeader(partition)
		if err != nil {
			return err
		}
		// The attempt ends as soon as the leader changes, because the old leader may be frozen.
		ctx, cancel := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		defer watcher.Wait()
		defer cancel()
		watcher.Go(func() {
			_ = e.Wait(ctx, changed)
			cancel()
		})
		a, err = call[Q, A](ctx, e, node, request{Method: m.Name, Group: partition}, q, false)
		return err
	}, func(last error) error { return fmt.Errorf("partition %d: %w: %w", partition, last, ctx.Err()) })
	return a, err
}

// CallEach calls several partitions at once. It returns the replies that came, and the first error.
func (m PartitionMethod[Q, A]) CallEach(ctx context.Context, e *Endpoint, partitions []uint32, q Q) (map[uint32]A, error) {
	var (
		calls   errgroup.Group
		mu      sync.Mutex
		replies = make(map[uint32]A)
	)
	for _, id := range partitions {
		calls.Go(func() error {
			a, err := m.Call(ctx, e, id, q)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				replies[id] = a
			}
			return err
		})
	}
	return replies, calls.Wait()
}

// MetadataMethod is a call to the metadata leader. It has no reply: the caller
// reads the result from its metadata cache, which the call has brought up to date.
type MetadataMethod[Q any] struct {
	Name string
	// MaxSize, if set, is a lower limit on the encoded request. It also holds for local calls.
	MaxSize int
	// Unconfirmed says that the handler may succeed without proving that it still leads.
	// The catalog in its reply then cannot be the caller's first.
	Unconfirmed bool
}

// Handle makes a node serve the method; see metagroup.Handle, which checks that the node leads.
func (m MetadataMethod[Q]) Handle(e *Endpoint, h func(context.Context, Q) error) {
	register(e, m.Name, func(ctx context.Context, _ uint32, q Q) (None, error) { return None{}, h(ctx, q) })
}

// Call waits for Open, and then finds the leader and calls it, through elections; see Retry.
func (m MetadataMethod[Q]) Call(ctx context.Context, e *Endpoint, q Q) error {
	if _, err := encodeWithin(q, cmp.Or(m.MaxSize, maxRequestSize)); err != nil {
		return err
	}
	if err := e.AwaitOpen(ctx); err != nil {
		return err
	}
	timedOut := func(error) error { return fmt.Errorf("no answer from a metadata leader: %w", ctx.Err()) }
	// At shutdown the calls that hold the semaphore return, so this wait ends too.
	if err := e.metadataCalls.Acquire(ctx, 1); err != nil {
		return timedOut(err)
	}
	defer e.metadataCalls.Release(1)
	node, timeout := "", FirstAttemptTimeout
	err := e.Retry(ctx, func(ctx context.Context) error {
		if err := cmp.Or(e.ctx.Err(), ctx.Err()); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		node = e.GuessMetadataLeader(node)
		_, err := call[Q, None](ctx, e, node, request{Method: m.Name}, q, !m.Unconfirmed)
		if ctx.Err() != nil {
			timeout = min(2*timeout, maxHandlerTime) // the leader may only be slow
		}
		return err
	}, timedOut)
	if err == nil {
		e.lastMetadataLeader.Store(&node)
	}
	return err
}

// GuessMetadataLeader returns the node to ask, given the one that has just failed or "". If the
// local replica knows no leader, it tries the voters in turn and then some other node,
// whose layout may name voters that this node has not heard of.
func (e *Endpoint) GuessMetadataLeader(failed string) string {
	if leader := e.config.MetadataLeader(); leader != "" {
		return leader
	}
	if last := e.lastMetadataLeader.Load(); last != nil && failed == "" {
		return *last
	}
	candidates := e.config.Cache.Layout().Groups[meta.MetadataGroup].Nodes()
	others := slices.DeleteFunc(e.config.Peers.Everyone(), func(node string) bool {
		return node == e.config.Self || !e.config.Peers.Alive(node) || slices.Contains(candidates, node)
	})
	if len(others) > 0 {
		candidates = append(candidates, others[rand.IntN(len(others))])
	}
	if len(candidates) == 0 {
		return e.config.Self
	}
	return candidates[(slices.Index(candidates, failed)+1)%len(candidates)]
}
