package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const metadataLabel = "metadata"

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

func writePartitions(t output.Table, s api.Status) {
	t.Row("PARTITION", "LEADER", "REPLICAS", "WANTED", "ALLOWED NODES")
	for _, p := range groupsOf(s) {
		t.Row(labelOf(p), p.Leader, strings.Join(describeReplicas(p), ", "),
			strconv.Itoa(p.WantedReplicas), cmp.Or(strings.Join(p.AllowedNodes, ", "), "any"))
	}
	var notes []string
	for _, p := range groupsOf(s) {
		if p.InMemory {
			notes = append(notes, fmt.Sprintf("Partition %s is in memory.", labelOf(p)))
		} else if p.Directory != "" {
			notes = append(notes, fmt.Sprintf("Partition %s is kept under %s.", labelOf(p), p.Directory))
		}
		for _, fault := range p.Faults {
			notes = append(notes, fmt.Sprintf("Partition %s on %s: %s", labelOf(p), fault.Node, fault.Reason))
		}
	}
	if c := s.Controller; c.Paused || !c.Settled {
		notes = append(notes, describeController(c))
	}
	for i, note := range notes {
		if i == 0 {
			t.Gap()
		}
		t.Row(note)
	}
}

// groupsOf returns the metadata group and the partitions.
func groupsOf(s api.Status) []api.Partition {
	return append([]api.Partition{s.Metadata}, s.Partitions...)
}

// labelOf returns the word by which commands name a partition.
func labelOf(p api.Partition) string {
	if p.ID == 0 {
		return metadataLabel
	}
	return cmp.Or(p.Name, fmt.Sprint(p.ID))
}

func partitionLabel(s api.Status, id uint32) string {
	if i := slices.IndexFunc(s.Partitions, func(p api.Partition) bool { return p.ID == id }); i >= 0 {
		return labelOf(s.Partitions[i])
	}
	return fmt.Sprint(id)
}

func describeReplicas(p api.Partition) (replicas []string) {
	for _, name := range p.Replicas {
		switch {
		case slices.ContainsFunc(p.Faults, func(f api.Fault) bool { return f.Node == name }):
			name += " (faulty)"
		case slices.Contains(p.Missing, name):
			name += " (copy lost)"
		case slices.Contains(p.Leaving, name):
			name += " (leaving)"
		}
		replicas = append(replicas, name)
	}
	for _, j := range p.Joining {
		replicas = append(replicas, describeJoining(j))
	}
	return replicas
}

func describeJoining(j api.Joining) string {
	if j.InstallingSnapshot {
		return j.Node + " (joining, copying a snapshot)"
	}
	return fmt.Sprintf("%s (joining, %d behind)", j.Node, j.EntriesBehind)
}

func describeController(c api.Controller) string {
	switch {
	case c.Paused:
		return "The controller is paused."
	case c.Waiting != "":
		return "The controller is waiting: " + c.Waiting
	case !c.Settled:
		return "The controller is moving replicas."
	}
	return "Every replica is in its place."
}
