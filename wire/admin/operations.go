package admin

import (
	"strconv"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/wire/admin/api"
)

func (s *service) clusterEndpoints() []Endpoint {
	return []Endpoint{
		Implement(api.GetStatus, func(c *Call, _ api.Empty) (api.Status, error) {
			return statusDocument(s.node.Status(c), s.Version), nil
		}),
		Implement(api.GetOverview, s.overview),
		{spec: api.TakeBackup.Spec, serve: s.backup},
		action(api.DrainNode, func(c *Call, r api.NodeRef) error { return s.node.Drain(c, r.Node) }),
		action(api.UndrainNode, func(c *Call, r api.NodeRef) error { return s.node.Undrain(c, r.Node) }),
		action(api.RemoveNode, func(c *Call, r api.NodeRef) error { return s.node.RemoveNode(c, r.Node) }),
		Implement(api.CreatePartition, func(c *Call, p api.NewPartition) (api.Created, error) {
			c.Note("name", p.Name)
			id, err := s.node.CreatePartition(c, partitionSpec(p))
			return api.Created{ID: id}, err
		}),
		action(api.TransferLeader, func(c *Call, l api.Leader) error {
			c.Note("node", l.Node)
			return s.node.TransferLeader(c, l.Partition, l.Node)
		}),
		action(api.GrowPool, func(c *Call, pool api.Pool) error {
			c.Note("size", strconv.Itoa(pool.Size))
			return s.node.GrowPool(c, pool.Size)
		}),
		action(api.PauseController, func(c *Call, _ api.Empty) error { return s.node.PauseController(c) }),
		action(api.ResumeController, func(c *Call, _ api.Empty) error { return s.node.ResumeController(c) }),
	}
}

func partitionSpec(p api.NewPartition) cluster.PartitionSpec {
	return cluster.PartitionSpec{Name: p.Name, Replicas: p.Replicas, Nodes: p.AllowedNodes, Directory: p.Directory}
}
