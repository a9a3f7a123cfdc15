package cli

import (
	"context"
	"fmt"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// nodeRemoved is the state that a command reports for a node that the cluster has forgotten.
const nodeRemoved = "removed"

func newNodeCommand() *cobra.Command {
	return newGroupCommand("node", "List, drain and remove nodes",
		newCommand(&cobra.Command{
			Use:   "list",
			Short: "List the nodes and what each holds",
			Example: `  quorate node list
  quorate node list --json | jq -r '.[] | select(.alive | not) | .name'`,
		}, func(_ context.Context, o *operator, _ []string) error {
			return showStatus(o, o.status.Nodes, func(t output.Table) { writeNodes(t, o.status.Nodes) })
		}, withStatus),
		newDrainCommand(),
		newNodeChangeCommand(&cobra.Command{
			Use:     "undrain NODE",
			Short:   "Put a drained node back to work, or call off its removal",
			Example: `  quorate node undrain b`,
		}, api.UndrainNode, api.NodeActive, func(api.Node) string { return "is active." }),
		newRemoveCommand())
}

func newDrainCommand() *cobra.Command {
	return newNodeChangeCommand(&cobra.Command{
		Use:   "drain NODE",
		Short: "Move a node's clients, leads and replicas to the others",
		Long: `Move a node's clients, leads and replicas to the other nodes, and wait until that is done.

NODE is a name or an ID. It keeps the replicas that no other node can take, and stays
drained, through restarts too, until undrain. A mere restart needs no drain.`,
		Example: `  quorate node drain b
  quorate node drain b --no-wait`,
	}, api.DrainNode, api.NodeDrained, func(node api.Node) string {
		switch {
		case node.State != api.NodeDrained:
			return "is draining."
		case node.Replicas > 0:
			return fmt.Sprintf("is drained. It keeps %s that no other node can take.", output.Counted(node.Replicas, "replica"))
		}
		return "is drained."
	})
}

func newRemoveCommand() *cobra.Command {
	return newNodeChangeCommand(&cobra.Command{
		Use:   "remove NODE",
		Short: "Take a node out of the cluster for good",
		Long: `Take a node, alive or dead, out of the cluster for good, and wait until it has gone.

NODE is a name or an ID. Its replicas move to other nodes first. Where none can take one,
the partition is left with fewer copies. A node that still runs then exits, and cannot
return with its data directory.`,
		Example: `  quorate node remove b
  quorate node remove b --yes --timeout 10m`,
	}, api.RemoveNode, nodeRemoved, func(node api.Node) string {
		if node.State != nodeRemoved {
			return "is being removed."
		}
		return "is removed."
	}, withYesFlag)
}

// newNodeChangeCommand makes a command that sends a request about a node, and waits until that has the state goal.
// outcome completes a sentence that begins with the node's name.
func newNodeChangeCommand(cmd *cobra.Command, route api.Route[api.NodeRef, api.Empty], goal string, outcome func(api.Node) string, options ...option) *cobra.Command {
	return newCommand(cmd, func(ctx context.Context, o *operator, args []string) error {
		node, err := o.findNode(args[0])
		if err == nil && goal == nodeRemoved {
			err = o.confirm(ctx, removalQuestion(o.status, node))
		}
		if err != nil {
			return err
		}
		if _, err := callAnyNode(ctx, o, route, api.NodeRef{Node: node.ID}); err != nil {
			return err
		}
		if err := o.waitForNode(ctx, &node, goal); err != nil {
			if goal == nodeRemoved && o.status.NodeID == node.ID && o.refresh(ctx) != nil && ctx.Err() == nil {
				return fmt.Errorf("%s has stopped answering, as it does once removed; check with `quorate node list` on another node", node.Name)
			}
			return err
		}
		return report(o, node, node.Name+" "+outcome(node))
	}, append([]option{withStatus, withWaitFlags}, options...)...)
}

func removalQuestion(s api.Status, node api.Node) string {
	staying := lo.CountBy(s.Nodes, func(n api.Node) bool { return n.ID != node.ID && n.Alive && n.State == api.NodeActive })
	return fmt.Sprintf("%s is %s and holds %s. The cluster would have %s up and active. Remove %s for good?",
		node.Name, nodeState(node), output.Counted(node.Replicas, "replica"), output.Counted(staying, "node"), node.Name)
}

// waitForNode waits for a node to reach a state, and updates *node to the last that was seen.
func (o *operator) waitForNode(ctx context.Context, node *api.Node, goal string) error {
	begun := false // the node that answers may not have heard of the request yet
	update := func() {
		if latest, listed := o.node(node.ID); listed {
			*node = latest
		} else {
			*node = api.Node{Name: node.Name, ID: node.ID, State: nodeRemoved}
		}
	}
	defer update()
	return o.waitUntil(ctx, func() (string, error) {
		update()
		switch {
		case node.State == goal:
			return "", nil
		case node.State == nodeRemoved:
			return "", fmt.Errorf("%s has been removed", node.Name)
		case node.State == api.NodeActive && begun:
			return "", fmt.Errorf("%s has been made active again", node.Name)
		}
		begun = node.State != api.NodeActive
		return fmt.Sprintf("%s holds %s and leads %d", node.Name, output.Counted(node.Replicas, "replica"), node.Leads), nil
	})
}

func writeNodes(t output.Table, nodes []api.Node) {
	t.Row("NODE", "STATE", "ADDRESS", "CLUSTER ADDRESS", "ZONE", "PRIORITY", "REPLICAS", "LEADS", "ID")
	for _, n := range nodes {
		t.Row(n.Name, nodeState(n), n.Address, n.ClusterAddress, n.Zone,
			number(n.Priority), number(n.Replicas), number(n.Leads), n.ID)
	}
}

func nodeState(n api.Node) string {
	state := "down"
	if n.Alive {
		state = "up"
	}
	if n.State != "" && n.State != api.NodeActive {
		state += ", " + n.State
	}
	return state
}
