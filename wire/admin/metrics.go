package admin

import (
	"cmp"
	"net/http"
	"runtime"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

var metricsSpec = api.Spec{Name: "metrics", Method: http.MethodGet, Path: api.MetricsPath, Access: api.Monitor}

// scraper serves Prometheus. It asks no other node, so a scrape works without a quorum and counts nothing twice.
type scraper struct {
	*Cluster
	broker  *session.Broker
	version string
	more    []func(*Exposition)
	chooser seriesChooser
}

func (s *scraper) endpoints() []Endpoint { return []Endpoint{{spec: metricsSpec, serve: s.serve}} }

func (s *scraper) serve(w http.ResponseWriter, c *Call) error {
	choice := cmp.Or(c.request.URL.Query().Get("destinations"), "notable")
	if err := oneOf("destinations", choice, "notable", "all"); err != nil {
		return err
	}
	destinations, err := s.destinationSeries(c, choice == "all")
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	e := &Exposition{out: deadlineWriter{w, requestTimeout}}
	health, _ := s.Node.Health()
	e.Family("quorate_node_info", Gauge, "The node's name and release.")
	e.Sample(1, "node", s.Node.Name(), "version", s.version)
	e.gauge("quorate_ready", "1 while the node takes clients.", truth(health.Ready))
	e.gauge("quorate_connections", "Clients' connections to this node.", float64(s.broker.ConnectionCount()))
	consumers, messages := s.broker.StuckTotals()
	e.Family("quorate_stuck_consumers_ended_total", Counter, "Consumers of non-durable subscriptions that this node ended because they were stuck.")
	e.Sample(float64(consumers))
	e.Family("quorate_stuck_messages_dropped_total", Counter, "Messages that were dropped with their subscriptions.")
	e.Sample(float64(messages))
	exposeProcess(e)
	exposeReplicas(e, s.Node.Metrics())
	exposeDestinations(e, destinations)
	s.exposeTransfers(e, choice == "all")
	for _, more := range s.more {
		more(e)
	}
	e.begin(nil)
	return nil
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func exposeProcess(e *Exposition) {
	e.gauge("go_goroutines", "Goroutines that exist.", float64(runtime.NumGoroutine()))
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	families, _ := registry.Gather() // the collector leaves out what it cannot read
	for _, family := range families {
		e.begin(family)
	}
}

func exposeReplicas(e *Exposition, m replicas.Metrics) {
	type replica = replicas.ReplicaMetrics
	groupLabel := func(group uint32) string {
		if group == 0 {
			return "metadata"
		}
		return strconv.Itoa(int(group))
	}
	each := func(name string, kind MetricType, help string, value func(replica) float64) {
		e.Family(name, kind, help)
		for _, r := range m.Replicas {
			e.Sample(value(r), "partition", groupLabel(r.Group))
		}
	}
	e.Family("quorate_partition_info", Gauge, "1 for each partition of the cluster, wherever its replicas are.")
	for group := range m.Groups {
		e.Sample(1, "partition", groupLabel(group))
	}
	each("quorate_partition_leader", Gauge, "1 while this node leads the partition.", func(r replica) float64 { return truth(r.Leading) })
	each("quorate_partition_term", Gauge, "The Raft term.", func(r replica) float64 { return float64(r.Term) })
	each("quorate_partition_elections_total", Counter, "Terms in which this replica has seen a leader.", func(r replica) float64 { return float64(r.Elections) })
	each("quorate_partition_applied_index", Gauge, "The last log entry that this replica has applied.", func(r replica) float64 { return float64(r.Applied) })
	each("quorate_partition_log_bytes", Gauge, "The size of this replica's log.", func(r replica) float64 { return float64(r.LogBytes) })
	e.Family("quorate_disk_free_bytes", Gauge, "Free space on this replica's disk.")
	for _, r := range slices.Concat(m.Replicas, m.Stopped) {
		if r.DiskFree >= 0 {
			e.Sample(float64(r.DiskFree), "partition", groupLabel(r.Group))
		}
	}
	e.gauge("quorate_disk_reserve_bytes", "The free space below which sends are refused.", float64(m.DiskReserve))

	followers := func(name, help string, value func(replicas.FollowerMetrics) float64) {
		e.Family(name, Gauge, help)
		for _, r := range m.Replicas {
			for _, f := range r.Followers {
				e.Sample(value(f), "partition", groupLabel(r.Group), "replica", f.Node)
			}
		}
	}
	followers("quorate_replica_lag_entries", "Log entries that a follower lacks, as its leader sees it.", func(f replicas.FollowerMetrics) float64 { return float64(f.Behind) })
	followers("quorate_replica_reachable", "1 while a follower answers its leader.", func(f replicas.FollowerMetrics) float64 { return truth(f.Reachable) })

	histogram := func(name, help string, of func(replica) prometheus.Histogram) {
		e.Family(name, dto.MetricType_HISTOGRAM, help)
		for _, r := range m.Replicas {
			var sample dto.Metric
			_ = of(r).Write(&sample) // a histogram always succeeds
			e.add(&sample, "partition", groupLabel(r.Group))
		}
	}
	histogram("quorate_commit_duration_seconds", "From a leader's proposal until it is applied.", func(r replica) prometheus.Histogram { return r.Commit })
	histogram("quorate_sync_duration_seconds", "One write to the log, with its sync.", func(r replica) prometheus.Histogram { return r.Sync })
}
