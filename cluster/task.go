package cluster

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
)

// task is something that a partition's leader does for any node. Its question
// and answer travel as gob, which lets either gain fields.
type task[Q, A any] struct {
	name string
	// run's error is final if it is a RefusedError. After any other the task is tried again.
	run func(ctx context.Context, m *member, r *replica, question Q) (A, error)
}

// leaderTasks is what a node does for others in the partitions that it leads.
func leaderTasks() []anyTask {
	return []anyTask{
		carryTask, releaseTask, figuresTask, subscribersTask, transactionsTask, transitsTask,
		listTask, sweepTask, resetTask, unsubscribeTask, reassignTask, countTask, unsubscribedTask, jobTask, cancelTask,
	}
}

// nothing stands for a question or an answer without content, since gob refuses an empty struct.
type nothing bool

type anyTask interface {
	label() string
	serve(ctx context.Context, m *member, r *replica, question []byte) ([]byte, error)
}

func (t task[Q, A]) label() string { return t.name }

func (t task[Q, A]) serve(ctx context.Context, m *member, r *replica, data []byte) ([]byte, error) {
	question, err := decodeGob[Q](data)
	if err != nil {
		return nil, refuse("%s: %v", t.name, err)
	}
	answer, err := t.run(ctx, m, r, question)
	if err != nil {
		return nil, err
	}
	return encodeGob(answer)
}

func encodeGob[T any](value T) ([]byte, error) {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(value); err != nil {
		return nil, refuse("%v", err)
	}
	return data.Bytes(), nil
}

func decodeGob[T any](data []byte) (value T, err error) {
	// gob allocates up to 10 MiB for each list on the word of its length, unless it is only skipping it.
	if err = gob.NewDecoder(bytes.NewReader(data)).DecodeValue(reflect.Value{}); err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&value)
	}
	return value, err
}

func (m *member) serveTask(ctx context.Context, q request) reply {
	i := slices.IndexFunc(m.tasks, func(t anyTask) bool { return t.label() == q.name })
	if i < 0 {
		return reply{outcome: unsupported}
	}
	r := m.replica(q.partition)
	if r == nil || r.partition == nil {
		return replyOf(nil, partition.ErrNotLeader)
	}
	return replyOf(m.tasks[i].serve(ctx, m, r, q.payload))
}

// on has a partition's leader run the task, through elections, until ctx ends or the node closes.
func (t task[Q, A]) on(ctx context.Context, m *member, id uint32, question Q) (answer A, err error) {
	for pause := firstRetryPause; ; pause = min(2*pause, maxRetryPause) {
		answer, err = t.attempt(ctx, m, id, question)
		if _, final := errors.AsType[*RefusedError](err); err == nil || final || errors.Is(err, errors.ErrUnsupported) {
			return answer, err
		}
		if m.node.ctx.Err() != nil {
			return answer, ErrClosed
		}
		if !clock.Sleep(ctx, pause) {
			return answer, fmt.Errorf("partition %d: %w: %w", id, err, ctx.Err())
		}
	}
}

// attempt ends as soon as the link leaves the node that was asked, which may have frozen.
func (t task[Q, A]) attempt(ctx context.Context, m *member, id uint32, question Q) (answer A, err error) {
	l := m.link(id)
	if l == nil {
		return answer, errors.New("this node has not heard of it")
	}
	_, changed := l.Attached()
	node := l.Leader()
	if r := m.replica(id); node == m.node.ID() && r != nil {
		return t.run(ctx, m, r, question)
	} else if node == "" {
		return answer, errors.New("it has no leader")
	}
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		select {
		case <-changed:
		case <-m.node.ctx.Done():
		case <-ctx.Done():
		}
		cancel()
	})
	data, err := encodeGob(question)
	if err == nil {
		data, err = m.ask(ctx, node, request{kind: runTask, name: t.name, partition: id, payload: data})
	}
	if err == nil {
		if answer, err = decodeGob[A](data); err != nil {
			return answer, refuse("%s: %v", t.name, err)
		}
	}
	return answer, err
}

// collect runs a task in several partitions at once. It returns the answers that came, and one of the errors.
func collect[Q, A any](ctx context.Context, m *member, t task[Q, A], partitions []uint32, question Q) (map[uint32]A, error) {
	var mu sync.Mutex
	answers := make(map[uint32]A)
	err := eachOf(maxPartitions, partitions, func(id uint32) error {
		answer, err := t.on(ctx, m, id, question)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			answers[id] = answer
		}
		return err
	})
	return answers, err
}

// gatherRows joins the lists that a task returns, in order of partition. After an error it has those that came.
func gatherRows[Q, A, Row any](ctx context.Context, m *member, t task[Q, []A], partitions []uint32, question Q, row func(uint32, A) Row) (rows []Row, err error) {
	answers, err := collect(ctx, m, t, partitions, question)
	for _, id := range partitions {
		for _, item := range answers[id] {
			rows = append(rows, row(id, item))
		}
	}
	return rows, err
}
