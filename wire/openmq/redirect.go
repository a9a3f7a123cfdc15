package openmq

import (
	"slices"
	"strings"
	"time"

	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// addressList holds the client ports of the cluster in the order in which a
// client should try them: this node, which it will just have lost, comes last.
type addressList []string

// The trailing slash lets the Java client append a service name.
func brokerAddress(hostPort string) string { return "mq://" + hostPort + "/" }

// String returns the value of JMQBrokerList.
func (l addressList) String() string {
	entries := make([]string, len(l))
	for i, address := range l {
		entries[i] = brokerAddress(address)
	}
	return strings.Join(entries, ",")
}

func (l addressList) sameNodes(other addressList) bool {
	return len(l) == len(other) && !slices.ContainsFunc(l, func(a string) bool { return !slices.Contains(other, a) })
}

const (
	// maxAbsent bounds the addresses that a list keeps after their nodes have gone.
	maxAbsent = 8
	// brokerRunning is the state in an INFO that reports nothing but a new list.
	brokerRunning = 2
	// loginGrace is how long after its login a Java client gets no GOODBYE. See sendAway.
	loginGrace = 250 * time.Millisecond
)

// withAbsent returns the live nodes together with those of l that have gone, which come just before this node.
// They are kept because it may be this node that is cut off, and then the client will need them.
func (l addressList) withAbsent(live addressList) addressList {
	absent := slices.DeleteFunc(slices.Clone(l), func(a string) bool { return slices.Contains(live, a) })
	peers := max(len(live)-1, 0)
	return slices.Concat(live[:peers], absent[:min(len(absent), maxAbsent)], live[peers:])
}

// redirector tells a client that has logged in which nodes there are, and sends it away when this node cannot serve it.
type redirector struct {
	out      writer
	node     conn.Node
	client   capabilities
	loggedIn time.Time

	// Only check uses these after the login, and one goroutine calls it.
	told, live    addressList // what the client was last told, and the nodes that were live then
	joinedInDrain bool        // it came while the node was draining, because it could not be redirected
}

// check acts on the node's health and the cluster's live addresses. A client of a node that is cut off would wait
// for ever, so it is sent away. A draining node sends away only the clients that can move, if there is another node.
func (r *redirector) check(health readiness.Health, live addressList) {
	if !live.sameNodes(r.live) {
		r.advertise()
	}
	switch {
	case health.Cause == readiness.CauseNoQuorum:
		r.sendAway(goodbye(packet.GoodbyeError, health.Reason).SetText(packet.QuorateCause, packet.CauseNoQuorum), 0)
	case health.Ready:
		r.joinedInDrain = false // the next drain applies to it too
	case health.Cause == readiness.CauseDraining && r.client.followsList && !r.joinedInDrain && len(live) > 1:
		r.sendAway(drainingGoodbye(health.Reason), conn.DrainTimeout)
	}
}

// advertise brings the client's list up to date. It never repeats a list, because the Java client forgets one that it is told twice.
func (r *redirector) advertise() {
	last := r.told
	r.live = r.node.ClientAddresses() // asked again, so that a random order differs between clients
	r.told = last.withAbsent(r.live)
	if !r.client.followsList || slices.Equal(r.told, last) {
		return
	}
	info := packet.New(packet.Info).
		SetInt(packet.JMQRequestType, packet.InfoStatus).
		SetText(packet.JMQBrokerList, r.told.String())
	info.Body = javaser.AppendHashtable(nil, []javaser.Entry{
		{Key: "isLocal", Value: message.Bool(true)},
		{Key: packet.StateKey, Value: message.Int(brokerRunning)},
	})
	r.out.send(info)
}

// sendAway dismisses the client, but not just after its login. A Java client that does not reconnect, and that reads
// a GOODBYE before createConnection has returned, never calls its ExceptionListener. A pool or a caching
// factory would keep that dead connection for ever.
func (r *redirector) sendAway(last *packet.Packet, grace time.Duration) {
	if wait := loginGrace - time.Since(r.loggedIn); wait > 0 && !r.client.extended && !r.client.followsList {
		time.AfterFunc(wait, func() { r.out.dismiss(last, grace) })
		return
	}
	r.out.dismiss(last, grace)
}

func drainingGoodbye(reason string) *packet.Packet {
	return goodbye(packet.GoodbyeShutdown, reason).SetText(packet.QuorateCause, packet.CauseDraining)
}

// goodbye returns a GOODBYE that leaves the client free to reconnect.
func goodbye(code int32, reason string) *packet.Packet {
	return packet.New(packet.Goodbye).
		SetBool(packet.JMQExit, false).
		SetInt(packet.JMQGoodbyeReason, code).
		SetText(packet.JMQGoodbyeReasonString, conn.Shorten(reason))
}
