package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// nodeRemoved is the state that a command reports for a node that the cluster has forgotten.
const nodeRemoved = "removed"

// NodeCommand returns `quorate node`.
func NodeCommand() *cobra.Command {
	return newGroupCommand("node", "List, drain and remove nodes",
		newNodeListCommand(), newDrainCommand(), newUndrainCommand(), newRemoveCommand())
}

func newNodeListCommand() *cobra.Command {
	return newCommand(&cobra.Command{
		Use:   "list",
		Short: "List the nodes and what each holds",
		Example: `  quorate node list
  quorate node list --json | jq -r '.[] | select(.alive | not) | .name'`,
	}, func(_ context.Context, o *operator, _ []string) error {
		return showStatus(o, o.status.Nodes, func(t output.Table) { writeNodes(t, o.status.Nodes) })
	}, withStatus)
}

func newDrainCommand() *cobra.Command {
	return newCommand(&cobra.Command{
		Use:   "drain NODE",
		Short: "Move a node's clients, leads and replicas to the others",
		Long: `Move a node's clients, leads and replicas to the other nodes, and wait until that is done.

NODE is a name or an ID. It keeps the replicas that no other node can take, and stays
drained, through restarts too, until undrain. A mere restart needs no drain.`,
		Example: `  quorate node drain b
  quorate node drain b --no-wait`,
	}, func(ctx context.Context, o *operator, args []string) error {
		node, err := o.findNode(args[0])
		if err != nil {
			return err
		}
		if _, err := callAnyNode(ctx, o, api.DrainNode, api.NodeRef{Node: node.ID}); err != nil {
			return err
		}
		if err := o.waitForNode(ctx, &node, api.NodeDrained); err != nil {
			return err
		}
		sentence := fmt.Sprintf("%s is drained.", node.Name)
		if node.State != api.NodeDrained {
			sentence = fmt.Sprintf("%s is draining.", node.Name)
		} else if node.Replicas > 0 {
			sentence += fmt.Sprintf(" It keeps %s that no other node can take.", output.Counted(node.Replicas, "replica"))
		}
		return report(o, node, sentence)
	}, withStatus, withWaitFlags)
}

func newUndrainCommand() *cobra.Command {
	return newCommand(&cobra.Command{
		Use:     "undrain NODE",
		Short:   "Put a drained node back to work, or call off its removal",
		Example: `  quorate node undrain b`,
	}, func(ctx context.Context, o *operator, args []string) error {
		node, err := o.findNode(args[0])
		if err != nil {
			return err
		}
		if _, err := callAnyNode(ctx, o, api.UndrainNode, api.NodeRef{Node: node.ID}); err != nil {
			return err
		}
		if err := o.waitForNode(ctx, &node, api.NodeActive); err != nil {
			return err
		}
		return report(o, node, fmt.Sprintf("%s is active.", node.Name))
	}, withStatus, withWaitFlags)
}

func newRemoveCommand() *cobra.Command {
	return newCommand(&cobra.Command{
		Use:   "remove NODE",
		Short: "Take a node out of the cluster for good",
		Long: `Take a node, alive or dead, out of the cluster for good, and wait until it has gone.

NODE is a name or an ID. Its replicas move to other nodes first. Where none can take one,
the partition is left with fewer copies. A node that still runs then exits, and cannot
return with its data directory.`,
		Example: `  quorate node remove b
  quorate node remove b --yes --timeout 10m`,
	}, func(ctx context.Context, o *operator, args []string) error {
		node, err := o.findNode(args[0])
		if err != nil {
			return err
		}
		if err := o.confirm(ctx, removalQuestion(o.status, node)); err != nil {
			return err
		}
		if _, err := callAnyNode(ctx, o, api.RemoveNode, api.NodeRef{Node: node.ID}); err != nil {
			return err
		}
		if err := o.waitForNode(ctx, &node, nodeRemoved); err != nil {
			if o.status.NodeID == node.ID && o.refresh(ctx) != nil && ctx.Err() == nil {
				return fmt.Errorf("%s has stopped answering, as it does once removed; check with `quorate node list` on another node", node.Name)
			}
			return err
		}
		if node.State != nodeRemoved {
			return report(o, node, fmt.Sprintf("%s is being removed.", node.Name))
		}
		return report(o, node, fmt.Sprintf("%s is removed.", node.Name))
	}, withStatus, withWaitFlags, withYesFlag)
}

func removalQuestion(s api.Status, node api.Node) string {
	staying := 0
	for _, other := range s.Nodes {
		if other.ID != node.ID && other.Alive && other.State == api.NodeActive {
			staying++
		}
	}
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
			strconv.Itoa(n.Priority), strconv.Itoa(n.Replicas), strconv.Itoa(n.Leads), n.ID)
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
