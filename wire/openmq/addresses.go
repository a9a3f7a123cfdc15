package openmq

import (
	"slices"
	"strings"

	"github.com/quoratemq/quorate/wire/openmq/javaser"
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

func (l addressList) addsTo(other addressList) bool {
	return slices.ContainsFunc(l, func(a string) bool { return !slices.Contains(other, a) })
}

// brokerRunning is the state in an INFO that reports nothing but a new list.
const brokerRunning = 2

// advertise tells an HA client of a list that has gained a node. The Java client
// forgets a list that it is told twice; and one that has only lost nodes may mean
// that this node is being cut off, when the client will need them most.
func (c *connection) advertise(addresses addressList) {
	c.greeted.Store(&addresses)
	if !c.highlyAvailable {
		return
	}
	info := packet.New(packet.Info).
		SetInt(packet.JMQRequestType, packet.InfoStatus).
		SetText(packet.JMQBrokerList, addresses.String())
	info.Body = javaser.AppendHashtable(nil, []javaser.Entry{
		{Key: "isLocal", Value: javaser.Bool(true)},
		{Key: packet.StateKey, Value: javaser.Int(brokerRunning)},
	})
	c.out.send(info)
}
