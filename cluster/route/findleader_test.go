package route

import (
	"context"
	"errors"
	"net"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
)

// bystander is a session that follows nobody, and never gets an answer from the replica "silent".
func (r *rig) bystander() *Session {
	return &Session{config: Config{
		Node:     "outsider",
		Replicas: func() []string { return append([]string{"silent"}, r.names...) },
		Dial: func(ctx context.Context, node string) (net.Conn, error) {
			if node == "silent" {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return r.connect(node, Serve)
		},
	}}
}

func TestFindLeaderFindsEachLeaderPastASilentReplica(t *testing.T) {
	r := newRig(t, partition.Config{})
	s := r.bystander()
	for _, name := range slices.Backward(r.names) {
		r.moveLeader(name)
		wait.For(t, name+" to be found", func() bool { return s.findLeader(t.Context(), "", findTimeout) == name && r.leader() == name })
	}
}

func TestQuietLeaderIsLeftOnceAnotherLeads(t *testing.T) {
	r := newRig(t, partition.Config{})
	limit, stop := context.WithTimeout(t.Context(), timeout)
	defer stop()
	ctx, cancel := context.WithCancelCause(limit)
	defer cancel(nil)
	r.bystander().watchHeartbeats(ctx, "silent", cancel)
	if cause := context.Cause(ctx); !errors.Is(cause, errLeaderChanged) {
		t.Errorf("the stream ended with %v", cause)
	}
}
