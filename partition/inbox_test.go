package partition

import (
	"sync"
	"testing"
	"testing/synctest"

	"github.com/quoratemq/quorate/partition/memory"
)

func TestRemoteInboxWaitsForItsOwnCommandsWhileMemoryIsTight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := memory.New(memory.Config{Caps: [memory.Purposes]int64{memory.Proposals: 2 * MaxCommandSize}})
		s := &Stream{leader: &Leader{config: &Config{Memory: budget}, mu: new(sync.Mutex)}}
		inbox, request := s.RemoteInbox(), Request{Commands: [][]byte{make([]byte, MaxCommandSize)}}
		s.queued = MaxCommandSize
		inbox.Submitted(request.Size())

		s.queued += MaxCommandSize
		done := make(chan struct{})
		go func() {
			inbox.Submitted(request.Size())
			close(done)
		}()
		synctest.Wait()
		select {
		case <-done:
			t.Fatal("the next request may be read though the memory is used up")
		default:
		}
		s.leader.mu.Lock()
		s.queued = 0
		s.leader.mu.Unlock()
		if <-done; budget.Used(memory.Proposals) != 0 {
			t.Errorf("an empty inbox holds %d bytes", budget.Used(memory.Proposals))
		}
	})
}
