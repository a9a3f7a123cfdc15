package cli

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/connect"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/server"
)

const (
	// requestTimeout is longer than a node's own time-out, so that the node's error is the one reported.
	requestTimeout = 12 * time.Second
	// statusTimeout is how long one address has to answer.
	statusTimeout = 5 * time.Second
	pollInterval  = 200 * time.Millisecond
	// progressInterval is the least time between two lines of progress.
	progressInterval = time.Second
	// statusOutageLimit is how long a wait goes on while no node gives its status.
	statusOutageLimit = 10 * time.Second
)

// operator is one run of a command that shows or changes the cluster.
type operator struct {
	address  connect.Flags
	asJSON   bool
	yes      bool
	noWait   bool
	timeout  time.Duration
	selector string

	cmd         *cobra.Command
	needsStatus bool
	// nodes are where requests go, in order of preference.
	nodes  []api.Client
	status api.Status // the latest
}

// refresh fetches the status. It also adds the other nodes on this machine to
// o.nodes, so that a command which stops the first node can go on through them.
func (o *operator) refresh(ctx context.Context) error {
	status, err := fetchStatus(ctx, o.nodes, briefStatus)
	if err != nil {
		return err
	}
	if known := o.status.ClusterID; known != "" && status.ClusterID != known {
		return fmt.Errorf("%s answered, which is not in cluster %s", status.Node, known)
	}
	o.status = status
	for _, node := range status.Nodes {
		if at, err := netip.ParseAddrPort(node.Address); err == nil && at.Addr().IsLoopback() && node.Alive && o.sameMachine() {
			other := o.nodes[0]
			if other.Address = at.String(); !slices.ContainsFunc(o.nodes, func(c api.Client) bool { return c.Address == other.Address }) {
				o.nodes = append(o.nodes, other)
			}
		}
	}
	return nil
}

// sameMachine reports whether the node that answered was dialled at its own
// port. Through a tunnel, its loopback addresses would mean other things here.
func (o *operator) sameMachine() bool {
	self, _ := o.node(o.status.NodeID)
	return slices.ContainsFunc(o.nodes, func(c api.Client) bool { return server.PortNumber(c.Address) == server.PortNumber(self.Address) })
}

// node looks a node up by ID in the latest status.
func (o *operator) node(id string) (api.Node, bool) {
	return lo.Find(o.status.Nodes, func(n api.Node) bool { return n.ID == id })
}

// findNode takes a name or an ID. Two nodes can have one name, since a node that lost its disk returns with a new ID.
func (o *operator) findNode(word string) (api.Node, error) {
	if node, ok := o.node(word); ok {
		return node, nil
	}
	var found api.Node
	var names, choices []string
	for _, node := range o.status.Nodes {
		if names = append(names, node.Name); node.Name == word {
			found, choices = node, append(choices, fmt.Sprintf("%s (%s)", node.ID, nodeState(node)))
		}
	}
	switch {
	case len(choices) == 0:
		return found, fmt.Errorf("no node is called %q; there are %s", word, strings.Join(names, ", "))
	case len(choices) > 1:
		return found, fmt.Errorf("%d nodes are called %q; give an ID: %s", len(choices), word, strings.Join(choices, " or "))
	}
	return found, nil
}

// waitUntil polls the status and shows progress, unless --no-wait was given.
// check describes the work that is left, and returns "" when there is none.
func (o *operator) waitUntil(ctx context.Context, check func() (left string, err error)) error {
	if o.noWait {
		return o.refresh(ctx)
	}
	var shown string
	var shownAt time.Time
	err := command.Within(ctx, o.timeout, func(ctx context.Context) error {
		for seen := time.Now(); ctx.Err() == nil; clock.Sleep(ctx, pollInterval) {
			if err := o.refresh(ctx); err != nil {
				if time.Since(seen) > statusOutageLimit {
					return err
				}
				continue
			}
			seen = time.Now()
			left, err := check()
			if left == "" || err != nil {
				return err
			}
			if left += o.activity(); left != shown && time.Since(shownAt) >= progressInterval {
				shown, shownAt = left, time.Now()
				fmt.Fprintln(o.cmd.ErrOrStderr(), output.Printable(left))
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return fmt.Errorf("the cluster took the order, but waiting for it failed: %w", err)
	}
	return nil
}

// activity says what the controller is doing, as the tail of a sentence.
func (o *operator) activity() (text string) {
	for _, p := range groupsOf(o.status) {
		for _, j := range p.Joining {
			text += fmt.Sprintf("; partition %s to %s", labelOf(p), describeJoining(j))
		}
	}
	if c := o.status.Controller; c.Paused {
		text += "; the controller is paused"
	} else if c.Waiting != "" {
		text += "; " + c.Waiting
	}
	return text
}

// confirm asks a question on the terminal, unless --yes has answered it.
func (o *operator) confirm(ctx context.Context, question string) error {
	if o.yes {
		return nil
	}
	return command.Confirm(ctx, o.cmd, question)
}
