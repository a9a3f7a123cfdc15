package admin

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// clusterRoutes serves the routes that show or change the cluster as a whole.
type clusterRoutes struct {
	*Cluster
	version string
	log     hclog.Logger
	stats   *statsCache
	lists   *listsCache
	clients *clientRoutes
	backups chan struct{} // holds a value for each backup under way
}

func (s *clusterRoutes) endpoints() []Endpoint {
	return []Endpoint{
		Implement(api.GetStatus, s.status),
		Implement(api.GetOverview, s.overview),
		{spec: api.TakeBackup.Spec, serve: s.backup},
		action(api.DrainNode, func(c *Call, r api.NodeRef) error { return s.Operator.SetNodeState(c, r.Node, meta.Draining) }),
		action(api.UndrainNode, func(c *Call, r api.NodeRef) error { return s.Operator.SetNodeState(c, r.Node, meta.Active) }),
		action(api.RemoveNode, func(c *Call, r api.NodeRef) error { return s.Operator.SetNodeState(c, r.Node, meta.Removing) }),
		Implement(api.CreatePartition, func(c *Call, p api.NewPartition) (api.Created, error) {
			c.Note("name", p.Name)
			id, err := s.Operator.CreatePartition(c, controller.PartitionSpec(p))
			return api.Created{ID: id}, err
		}),
		action(api.TransferLeader, func(c *Call, l api.Leader) error {
			c.Note("node", l.Node)
			return s.Operator.TransferLeader(c, l.Partition, l.Node)
		}),
		action(api.GrowPool, func(c *Call, pool api.Pool) error {
			c.Note("size", strconv.Itoa(pool.Size))
			return s.Operator.GrowPool(c, pool.Size)
		}),
		action(api.PauseController, func(c *Call, _ api.Empty) error { return s.Operator.SetPaused(c, true) }),
		action(api.ResumeController, func(c *Call, _ api.Empty) error { return s.Operator.SetPaused(c, false) }),
	}
}

func (s *clusterRoutes) overview(c *Call, _ api.Empty) (api.Overview, error) {
	if !s.Node.Catalog().Known() {
		return api.Overview{Status: statusDocument(s.Inspector.BriefStatus(c), s.version), Time: time.Now().UTC()}, nil
	}
	var o api.Overview
	var warnings []string
	var asking sync.WaitGroup
	asking.Go(func() { o.Status = statusDocument(s.Inspector.BriefStatus(c), s.version) })
	asking.Go(func() { o.Connections, warnings = s.clients.countConnections(c) })
	all := s.stats.get(c)
	asking.Wait()
	o.Time, o.InTransfer, o.Warnings = all.time.UTC(), all.inTransfer, slices.Concat(all.warnings, warnings)
	for i := range all.destinations {
		d := &all.destinations[i]
		switch d.Kind {
		case api.KindTopic:
			o.Topics++
			continue
		case api.KindQueue:
			o.Queues++
		default:
			o.Subscriptions++
		}
		if d.Kind == api.KindQueue && d.Name == settings.DeadMessageQueue.Name {
			o.DeadMessages = d.Depth
		}
		if d.Counts != nil {
			o.Counts, o.Totals = addCounts(o.Counts, *d.Counts), addTotals(o.Totals, *d.Totals)
		}
		if d.Rates != nil {
			o.Rates = cmp.Or(o.Rates, new(api.Rates))
			o.Rates.Enqueued, o.Rates.Acknowledged = o.Rates.Enqueued+d.Rates.Enqueued, o.Rates.Acknowledged+d.Rates.Acknowledged
		}
	}
	return o, nil
}

// maxBackups is how many backups one node streams at a time. Each keeps consumed messages on disk until it ends.
const maxBackups = 2

func (s *clusterRoutes) backup(w http.ResponseWriter, c *Call) error {
	select {
	case s.backups <- struct{}{}:
		defer func() { <-s.backups }()
	default:
		return errors.New("this node is already taking as many backups as it may")
	}
	capture, err := s.Node.Capture(c)
	if err != nil {
		return err
	}
	defer capture.Close()
	w = deadlineWriter{w, backup.StallLimit}
	w.Header().Set("Content-Type", api.BackupType)
	if err := capture.Write(c, w); err != nil {
		s.log.Warn("a backup was given up", "user", logText(c.Caller.Name), "error", err)
		// Breaking the response off makes any HTTP client fail, even one that does not verify the backup.
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	c.Note("messages", strconv.FormatInt(int64(capture.Contents.Total().Messages), 10))
	c.Note("pause", capture.Contents.Pause.Round(time.Millisecond).String())
	return nil
}
