package openmq

import (
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// addressList holds the client ports of the cluster in the order in which a
// client should try them: this node, which it will just have lost, comes last.
type addressList []string

func (s *Server) addresses() addressList { return s.config.node.ClientAddresses() }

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

// elsewhere returns the best node other than this one.
func (l addressList) elsewhere() (string, bool) {
	if len(l) < 2 {
		return "", false
	}
	return brokerAddress(l[0]), true
}

func (l addressList) without(other addressList) addressList {
	return slices.DeleteFunc(slices.Clone(l), func(a string) bool { return slices.Contains(other, a) })
}

func (l addressList) sameNodes(other addressList) bool {
	return len(l) == len(other) && !slices.ContainsFunc(l, func(a string) bool { return !slices.Contains(other, a) })
}

// maxAbsent bounds the addresses that a list keeps after their nodes have gone.
const maxAbsent = 8

// advice is what a client was last told, and the nodes that were live then.
type advice struct{ told, live addressList }

// update moves the nodes that have gone behind the live ones, and keeps them:
// it may be this node that is being cut off, when the client will need them most.
func (a advice) update(live addressList) advice {
	absent, peers := a.told.without(live), max(len(live)-1, 0)
	return advice{slices.Concat(live[:peers], absent[:min(len(absent), maxAbsent)], live[peers:]), live}
}

// brokerRunning is the state in an INFO that reports nothing but a new list.
const brokerRunning = 2

// advertise brings a client's list up to date. It never repeats one, since the
// Java client forgets a list that it is told twice.
func (c *connection) advertise(last advice) {
	next := last.update(c.server.addresses()) // asked anew, so that RANDOM differs between clients
	c.greeted.Store(&next)
	if !c.followsList || slices.Equal(next.told, last.told) {
		return
	}
	info := packet.New(packet.Info).
		SetInt(packet.JMQRequestType, packet.InfoStatus).
		SetText(packet.JMQBrokerList, next.told.String())
	info.Body = javaser.AppendHashtable(nil, []javaser.Entry{
		{Key: "isLocal", Value: message.Bool(true)},
		{Key: packet.StateKey, Value: message.Int(brokerRunning)},
	})
	c.out.send(info)
}
