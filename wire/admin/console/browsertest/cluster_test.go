package browsertest

import (
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func row(partition uint32) string { return fmt.Sprintf(".map > [data-key='%d']", partition) }

func cell(partition uint32, node *harness.Node) string {
	return fmt.Sprintf("%s [data-node='%s']", row(partition), node.Name)
}

// seeLeader waits until the leader's mark has come to rest on a node's column.
func (s scene) seeLeader(partition uint32, node *harness.Node) {
	s.t.Helper()
	s.until(`const [mark, cell] = args.map((selector) => find(selector, '')?.getBoundingClientRect());
		return mark && cell && Math.abs(mark.x - cell.x) < 1`, row(partition)+" .crown", cell(partition, node))
}

func overview(s scene) {
	s.open("")
	s.see(".heading", "3 of 3 nodes up")
	session, sent := s.session(client.AutoAck), 0
	wait.For(s.t, "a rate, and a line that has left the floor", func() bool {
		s.send(session, client.Queue("orders"), 1, "order")
		sent++
		return evaluate[bool](s.page, `return parseFloat(find('.stat strong', '').textContent) > 0 &&
			[...document.querySelectorAll('.chart .accent .line')].filter((line) => line.getBBox().height > 1).length === 2`)
	})
	s.until(`return find('.stat', 'Depth').querySelector('strong').textContent.replace(',', '') === args[0]`, fmt.Sprint(sent))
	s.see(".card", "Deepest destinations")
	s.see("tbody a", "orders")

	s.click("tbody a", "orders")
	s.see(".notice.warn", "Why nothing is delivered")
	consumer := must(session.NewConsumer(s.context(), client.Queue("orders")))(s.t)
	ctx := s.context()
	wait.For(s.t, "the page to say that messages flow", func() bool {
		s.send(session, client.Queue("orders"), 1, "order")
		must(consumer.Receive(ctx))(s.t)
		return evaluate[bool](s.page, `return Boolean(find('.notice.good', 'Messages are flowing'))`)
	})

	s.open("")
	p := s.cluster.Nodes[0].Status().Partitions[0]
	s.seeLeader(p.ID, s.cluster.Node(p.Leader))
	next := s.cluster.Others(s.cluster.Node(p.Leader))[0]
	s.click(cell(p.ID, next)+" button", "Follower")
	s.confirm("Move the leader", next.Name+" is to lead.")
	s.seeLeader(p.ID, next)
	s.see(".happenings", fmt.Sprintf("Partition %d is now led by %s", p.ID, next.Name))
	s.picture("overview")

	drained := s.cluster.Nodes[2]
	s.click(".nodes button", drained.Name)
	s.confirm("Drain", "is draining.")
	s.see(".nodes [data-node='"+drained.Name+"'] small", "drain")
	s.click(".nodes button", drained.Name)
	s.confirm("Undrain", "is back at work.")
	s.see(".nodes [data-node='"+drained.Name+"'] small", "leads")
}

// failures never loads the page again: it must follow all of this by itself.
func failures(s scene) {
	server, other, victim := s.cluster.Nodes[0], s.cluster.Nodes[1], s.cluster.Nodes[2]
	s.create("queue:survivor", nil)
	partition := call(s, api.GetDestination, ref("queue:survivor")).Partition
	s.open("")
	call(s, api.TransferLeader, api.Leader{Partition: fmt.Sprint(partition), Node: victim.Name})
	s.seeLeader(partition, victim)

	victim.Kill()
	s.see(".banner", "Degraded", victim.Name+" is down.")
	s.see(cell(partition, victim), "Down")
	s.until(`return args.slice(1).includes(find(args[0], '').dataset.leader)`, row(partition), server.Name, other.Name)
	s.see(".happenings", victim.Name+" is down")
	call(s, api.SendMessage, api.NewMessage{DestinationRef: ref("queue:survivor")})
	s.until(`return /^[0-9]/.test(find('.stat', 'Depth').querySelector('strong').textContent)`) // and so not a lower bound
	s.picture("node-down")

	// A slow link keeps the copying in view for longer than the page's pause between polls.
	spare := s.cluster.Add()
	mend := s.cluster.Impair(func(_, to *harness.Node) harness.Link {
		if to == spare {
			return harness.Link{Delay: 150 * time.Millisecond}
		}
		return harness.Link{}
	})
	spare.Start()
	s.see(".map [data-node='" + spare.Name + "'] .joining")
	s.picture("rebuilding")
	mend()
	s.see(cell(partition, spare) + " .replica:not(.joining)")
	s.see(".happenings", fmt.Sprintf("Partition %d has a new replica on %s", partition, spare.Name))
	wait.For(s.t, "the repair to end", func() bool {
		status := server.Status()
		return !slices.ContainsFunc(append(status.Partitions, status.Metadata), func(p api.Partition) bool {
			return len(p.Joining) > 0 || slices.Contains(p.Replicas, victim.Name)
		})
	})

	server.Kill()
	s.see(".banner", "Out of touch", server.Name+" last answered at")
	s.see(".banner a[href='http://"+other.Address+"/#/']", other.Name)
	s.see("main.stale .map")
	s.picture("out-of-touch")

	other.Kill()
	spare.Kill()
	server.Start()
	s.see(".banner", "No quorum")
	s.see(row(partition), "no leader")
	s.picture("no-quorum")
	s.open("destinations/queue:survivor")
	s.see("main .bad", "leader")
	s.picture("no-quorum-destination")

	other.Start()
	spare.Start()
	s.cluster.WaitReady()
	s.see(".notice", "It has no consumer.")
	s.see(".banner", "Every partition has a leader.")
}
