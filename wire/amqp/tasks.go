package amqp

import (
	"sync"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/wire/internal/conn"
)

// taskCost is the memory that a task counts for among its connection's replies. So the reader waits while there are too many.
const taskCost = 8 << 10

// tasks runs the requests that wait for the cluster, so that the reader goes on. Those with the same key run
// in order. A connection that closes in order waits for them. Its methods are safe for concurrent use.
type tasks struct {
	queue   *conn.Queue
	running sync.WaitGroup

	mu      sync.Mutex
	waiting map[any]*fifo.Queue[func()] // has an entry for each key whose goroutine is running
	stopped bool
}

// run starts a task that holds size bytes. It reports false if the connection is closing.
func (t *tasks) run(key any, size int, task func()) bool {
	cost := taskCost + size
	if !t.queue.Accept(cost) {
		return false
	}
	started := t.follow(key, func() {
		task()
		t.queue.Reply(cost, nil)
	})
	if !started {
		t.queue.Reply(cost, nil)
	}
	return started
}

// follow is run for a task that holds nothing. It is taken even by a closing connection, if one with its key is still running.
func (t *tasks) follow(key any, task func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if line := t.waiting[key]; line != nil {
		line.Push(task)
		return true
	} else if t.stopped || !t.queue.Accept(0) {
		return false
	} else if t.waiting == nil {
		t.waiting = map[any]*fifo.Queue[func()]{}
	}
	t.waiting[key] = new(fifo.Queue[func()])
	t.running.Go(func() {
		for ; task != nil; task = t.next(key) {
			task()
		}
		t.queue.Reply(0, nil)
	})
	return true
}

func (t *tasks) next(key any) func() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if line := t.waiting[key]; line.Len() > 0 {
		return line.Pop()
	}
	delete(t.waiting, key)
	return nil
}

// background runs work that a closing connection does not wait for. It must return when the connection's context ends.
func (t *tasks) background(work func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped {
		t.running.Go(work)
	}
}

// stop refuses new tasks, and waits for all that run.
func (t *tasks) stop() {
	t.mu.Lock()
	t.stopped = true
	t.mu.Unlock()
	t.running.Wait()
}
