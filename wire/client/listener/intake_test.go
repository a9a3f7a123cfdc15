package listener_test

import (
	"context"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/client/listener"
)

// The worker is held at one message. What another consumer then gets first shows how far it had fetched.
func TestBatchesAndThrottle(t *testing.T) {
	for _, test := range []struct {
		settings, heldAt, firstLeft string
	}{
		{"", "a", "b"},
		{"batch=8 imqLoadMaxToServerSession=false", "a", "b"},
		{"batch=8", "a", "i"},
		{"batch=8", "c", "i"}, // five of the eight are left, so intake has not resumed
		{"batch=8", "d", "m"}, // half are, and it has
		{"batch=8 throttle_low_equals_high=true", "a", "j"},
	} {
		t.Run(test.settings+" at "+test.heldAt, func(t *testing.T) {
			s, held := newScene(t), make(chan struct{})
			s.send("abcdefghijklmnop")
			s.start(s.config(test.settings), func(ctx context.Context, d *listener.Delivery) (*client.Message, error) {
				if must(d.Text()) != test.heldAt {
					return nil, nil
				}
				// The send follows the worker's request for more to the broker, and is confirmed after it.
				must(d.Send(ctx, s.in, client.NewTextMessage("z")))
				close(held)
				<-ctx.Done()
				return nil, ctx.Err()
			})
			<-held
			s.send("z")
			s.want(s.in, test.firstLeft)
		})
	}
}

func TestWorkersTakeABacklogSideBySide(t *testing.T) {
	s, release := newScene(t), make(chan struct{})
	s.send("abcde")
	l := s.start(s.config("max_workers=4 transactions=local"), func(ctx context.Context, d *listener.Delivery) (*client.Message, error) {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return numbered(ctx, d)
	})
	wait.For(t, "four busy workers", func() bool { return l.Status().Busy == 4 })
	stopped := make(chan error)
	go func() { stopped <- l.Stop(s.ctx) }()
	wait.For(t, "the stop", func() bool { return l.Status().State == listener.Stopping })
	close(release)
	check(<-stopped)
	s.take(s.out, 4)
	left := s.take(s.in, 1)[0]
	equal(t, "left untouched", must(left.Text()) == "e" && !left.Redelivered, true)
}
