package route

import (
	"net"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
)

func TestLeaderTakesRequestsWhileItsWritesAreHeldUp(t *testing.T) {
	r := newRig(t, partition.Config{})
	var s stream
	wait.For(t, "a stream", func() bool {
		// A pipe has no buffer, like a socket that is full of a large delivery.
		near, far := net.Pipe()
		leader := r.replica(r.leader())
		r.serving.Go(func() { Serve(leader.Partition, far) })
		s, _ = attachRemote(t.Context(), near, partition.Attachment{Node: "outsider"})
		return s != nil
	})
	defer s.Close()
	for i := range 3 {
		if err := s.Submit(partition.Request{}); err != nil {
			t.Fatalf("request %d: %v", i, err)
		}
	}
}
