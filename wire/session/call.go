package session

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// retryPause separates attempts at something that another node is in the middle of.
const retryPause = 20 * time.Millisecond

var errTimeout = fmt.Errorf("a partition had no quorum for %v", RequestTimeout)

func bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, RequestTimeout, errTimeout)
}

// calls are commands that were submitted under the lock, and whose results are awaited without it.
type calls []chan state.Result

// start submits a command to some partitions, and adds those calls to pending.
func (p *pipeline) start(pending calls, command state.Command, partitions ...uint32) calls {
	for _, partition := range partitions {
		result := make(chan state.Result, 1)
		p.submit(partition, command, func(r state.Result) { result <- r })
		pending = append(pending, result)
	}
	return pending
}

// collect waits for results.
func (p *pipeline) collect(ctx context.Context, pending calls) ([]state.Result, error) {
	results := make([]state.Result, len(pending))
	for i, result := range pending {
		select {
		case results[i] = <-result:
		case <-p.alive.Done():
			return nil, p.err()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return results, nil
}

// await is collect for commands whose outcome the client must learn, or else lose its connection.
func (p *pipeline) await(ctx context.Context, pending calls) ([]state.Result, error) {
	results, err := p.collect(ctx, pending)
	if err != nil {
		return nil, p.drop(err)
	}
	return results, nil
}

// run takes one locked step that starts calls, and awaits them for RequestTimeout at most.
func (p *pipeline) run(ctx context.Context, step func() (calls, error)) ([]state.Result, error) {
	var pending calls
	if err := p.ifAlive(func() (err error) { pending, err = step(); return err }); err != nil {
		return nil, err
	}
	ctx, cancel := p.bounded(ctx)
	defer cancel()
	return p.await(ctx, pending)
}

// callEach sends one command to some partitions and waits for all.
func (p *pipeline) callEach(ctx context.Context, command state.Command, partitions ...uint32) ([]state.Result, error) {
	return p.run(ctx, func() (calls, error) { return p.start(nil, command, partitions...), nil })
}

// call is callEach for a caller that needs only the first refusal.
func (p *pipeline) call(ctx context.Context, command state.Command, partitions ...uint32) error {
	return firstRefusal(p.callEach(ctx, command, partitions...))
}

// join reports the first failure among several outcomes, once all are in.
type join struct {
	waiting int
	err     error
	done    Done
}

// newJoin starts a join that the caller ends with one call of finish.
func newJoin(done Done) *join { return &join{waiting: 1, done: done} }

// expect returns the callback for one more result.
func (j *join) expect() func(state.Result) {
	j.waiting++
	return func(r state.Result) { j.finish(refusal(r.Status)) }
}

func (j *join) finish(err error) {
	j.err = cmp.Or(j.err, err)
	if j.waiting--; j.waiting == 0 {
		j.done.report(j.err)
	}
}

func probeOf(d message.Destination) *state.Probe {
	return &state.Probe{Target: state.Target{Destination: d}}
}

// probe checks that a destination exists, and returns only after the connection's earlier commands to its partition.
func (p *pipeline) probe(ctx context.Context, t target) error {
	return about(t.name.String(), p.call(ctx, probeOf(t.name), t.partition))
}
