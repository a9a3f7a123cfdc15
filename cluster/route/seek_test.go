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

// bystander is a link that follows nobody, and never gets an answer from the replica "silent".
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

func TestSeekFindsEachLeaderPastASilentReplica(t *testing.T) {
	r := newRig(t, partition.Config{})
	l := r.bystander()
	for _, name := range slices.Backward(r.names) {
		r.moveLeader(name)
		wait.For(t, name+" to be found", func() bool { return l.seekLeader(t.Context(), "", seekTimeout) == name && r.leader() == name })
	}
}

func TestQuietLeaderIsLeftOnceAnotherLeads(t *testing.T) {
	r := newRig(t, partition.Config{})
	limit, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	ctx, cancel := context.WithCancelCause(limit)
	defer cancel(nil)
	r.bystander().watchSilence(ctx, "silent", cancel)
	if cause := context.Cause(ctx); !errors.Is(cause, errLeaderChanged) {
		t.Errorf("the conversation ended with %v", cause)
	}
}
