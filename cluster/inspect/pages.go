package inspect

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/memory"
)

// maxPageCalls bounds one node's calls for pages to one partition, since each takes a connection between the nodes.
const maxPageCalls = 2

var (
	extentMethod = rpc.PartitionMethod[string, partition.Extent]{Name: "inspect.extent"}
	browseMethod = rpc.PartitionMethod[partition.Query, partition.Page]{Name: "inspect.browse"}
	partsMethod  = rpc.PartitionMethod[[]state.Ref, [][]byte]{Name: "inspect.parts"}
	listMethod   = rpc.PartitionMethod[partition.Listing, partition.ListPage]{Name: "inspect.list"}
)

// Pages reads messages from the partitions' leaders, a page at a time. Its calls try through elections until their
// context ends. The caller has acquired the memory for the answer. It is safe for concurrent use.
type Pages struct {
	rpc   *rpc.Endpoint
	calls sync.Map // *semaphore.Weighted by partition
}

// Extent is partition.Queries.Extent.
func (p *Pages) Extent(ctx context.Context, id uint32, queue string) (partition.Extent, error) {
	return callInTurn(ctx, p, extentMethod, id, queue)
}

// Browse is partition.Queries.Browse.
func (p *Pages) Browse(ctx context.Context, id uint32, q partition.Query) (partition.Page, error) {
	return callInTurn(ctx, p, browseMethod, id, q)
}

// ReadParts is partition.Queries.ReadParts.
func (p *Pages) ReadParts(ctx context.Context, id uint32, refs []state.Ref) ([][]byte, error) {
	return callInTurn(ctx, p, partsMethod, id, refs)
}

func callInTurn[Q, A any](ctx context.Context, p *Pages, method rpc.PartitionMethod[Q, A], id uint32, q Q) (a A, err error) {
	found, _ := p.calls.LoadOrStore(id, semaphore.NewWeighted(maxPageCalls))
	turns := found.(*semaphore.Weighted)
	if err := turns.Acquire(ctx, 1); err != nil {
		return a, err
	}
	defer turns.Release(1)
	return method.Call(ctx, p.rpc, id, q)
}

// pageServer reads pages for all the partitions that a node leads.
type pageServer struct {
	*Inspector
	turns *semaphore.Weighted // half the processors stay free for messages
}

func (in *Inspector) servePages() {
	in.rpc = in.RPC
	s := pageServer{in, semaphore.NewWeighted(int64(max(runtime.GOMAXPROCS(0)/2, 1)))}
	servePage(s, extentMethod, partition.Queries.Extent, func(string) int { return 0 })
	servePage(s, browseMethod, partition.Queries.Browse, func(partition.Query) int { return partition.PageBytes })
	servePage(s, partsMethod, partition.Queries.ReadParts, func([]state.Ref) int { return partition.PageBytes })
	servePage(s, listMethod, partition.Queries.List, func(q partition.Listing) int { return partition.PageBytes + q.BodyBytes })
}

// servePage serves a method in its turn. size is the most that its answer can hold.
func servePage[Q, A any](s pageServer, method rpc.PartitionMethod[Q, A], read func(partition.Queries, Q) (A, error), size func(Q) int) {
	replicas.Handle(s.Replicas, s.RPC, method, func(p *partition.Partition, ctx context.Context, q Q) (a A, err error) {
		if err := s.turns.Acquire(ctx, 1); err != nil {
			return a, err
		}
		defer s.turns.Release(1)
		// The turns bound this memory. To wait for it could deadlock, because the callers hold memory of the same
		// purpose. ctx ends when the answer has been encoded.
		holder, cost := s.Memory.Holder(memory.Queries), rpc.Copies*size(q)
		holder.Force(cost)
		context.AfterFunc(ctx, func() { holder.Release(cost) })
		return read(p.Queries, q)
	})
}
