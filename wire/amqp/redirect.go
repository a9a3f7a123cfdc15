package amqp

import (
	"net"
	"regexp"
	"strconv"
	"time"

	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/amqp/value"
	"github.com/quoratemq/quorate/wire/internal/conn"
)

// This file tells clients which nodes there are, and sends them away from one that cannot serve them.

// commitGrace is how long a node that sends a client away waits for its commits. A client cannot ask what became of one.
const commitGrace = 10 * time.Second

// protonChannelMax is the channel-max that Proton states.
const protonChannelMax = 32767

var uuidForm = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// givesUpOnRedirect recognizes Proton and rhea, which do not name themselves. They
// reconnect after amqp:connection:forced, and take any other condition for the end.
func givesUpOnRedirect(open *frame.Open) bool {
	return open.Properties.Get("product").IsNull() && (open.ChannelMax == protonChannelMax || uuidForm.MatchString(open.ContainerID))
}

// nodes returns the addresses that the client should try, in order. This node is the last.
func (c *connection) nodes() []string { return c.server.config.Node.ClientAddresses() }

// describeNode returns an entry of failover-server-list, which is also the info of a redirect. The client keeps its scheme.
func describeNode(address string) frame.Map {
	host, portText, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(portText)
	return frame.Map{
		{Key: "network-host", Value: value.AppendString(nil, host)},
		{Key: "port", Value: value.AppendInt(nil, int32(port))},
	}
}

// serverList encodes as many of the nodes as fit in a size. It returns nil if there are none.
func (c *connection) serverList(size int) []byte {
	list, start := value.Begin(nil)
	count := 0
	for _, address := range c.nodes() {
		longer := describeNode(address).Append(list)
		if len(longer) > size {
			break
		}
		list, count = longer, count+1
	}
	if count == 0 {
		return nil
	}
	return value.EndList(list, start, count)
}

// redirect returns the error that sends the client to another node.
func (c *connection) redirect(reason string) *frame.Error {
	e := &frame.Error{Condition: frame.ConnectionForced, Description: reason}
	if nodes := c.nodes(); len(nodes) > 1 && !c.client.givesUpOnRedirect {
		e.Condition, e.Info = frame.Redirect, describeNode(nodes[0])
	}
	return e
}

// mustLeave reports whether clients should use another node. A draining node goes on serving while there is no other.
func (s *Server) mustLeave(health readiness.Health) bool {
	return !health.Ready && (health.Cause != readiness.CauseDraining || len(s.config.Node.ClientAddresses()) > 1)
}

func (s *Server) checkCluster(bool) <-chan struct{} {
	health, changed := s.config.Node.Health()
	if !s.mustLeave(health) {
		return changed
	}
	for _, c := range s.connections.All() {
		switch {
		case !c.out.opened.Load() || c.out.Closing(): // a login checks for itself
		case health.Cause == readiness.CauseDraining:
			c.dismissAfterCommits(c.redirect(health.Reason))
		default:
			c.out.dismiss(c.redirect(health.Reason), conn.DrainTimeout)
		}
	}
	return changed
}

// dismissAfterCommits sends the client away once its commits are answered, and its other requests have had a little time.
func (c *connection) dismissAfterCommits(reason *frame.Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dismissed = true
	c.out.dismiss(reason, commitGrace)
	c.addCommits(0)
}

// addCommits counts the discharges that are under way. It needs the lock.
func (c *connection) addCommits(change int) {
	if c.commits += change; c.commits == 0 && c.dismissed {
		c.out.Close(nil, conn.DrainTimeout)
	}
}
