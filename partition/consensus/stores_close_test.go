package consensus

import (
	"context"
	"errors"
	"testing"

	"github.com/hashicorp/raft"
)

type unreadableLog struct{ raft.LogStore }

func (unreadableLog) GetLog(uint64, *raft.Log) error { return errors.New("bad sector") }

func TestReadErrorWhileClosingStopsWrites(t *testing.T) {
	store := raft.NewInmemStore()
	if err := store.StoreLog(&raft.Log{Index: 1, Term: 1}); err != nil {
		t.Fatal(err)
	}
	g := &Group{failed: make(chan struct{})}
	g.ctx, g.stop = context.WithCancel(t.Context())
	g.stop()
	log := &guardedLog{LogStore: unreadableLog{store}, group: g}
	if err := log.GetLog(1, new(raft.Log)); err != nil {
		t.Fatal(err)
	}
	err := log.DeleteRange(1, 1)
	if last, _ := store.LastIndex(); !errors.Is(err, ErrStopped) || last != 1 {
		t.Errorf("the truncation gave %v and left the log ending at %d", err, last)
	}
}
