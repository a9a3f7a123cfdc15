package admin

import (
	"bufio"
	"cmp"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/wire/admin/api"
)

var metricsSpec = api.Spec{Name: "metrics", Method: http.MethodGet, Path: api.MetricsPath, Access: api.Monitor}

// metrics asks no other node, so a scrape works without a quorum and counts nothing twice.
func (s *service) metrics(w http.ResponseWriter, _ *Call) error {
	w.Header().Set("Content-Type", expositionType)
	e := &Exposition{out: bufio.NewWriterSize(patientWriter{w, requestTimeout}, 32<<10)}
	health, _ := s.node.Health()
	e.Family("quorate_node_info", Gauge, "The node's name and release.")
	e.Sample(1, "node", s.node.Name(), "version", s.Version)
	e.single("quorate_ready", Gauge, "1 while the node takes clients.", truth(health.Ready))
	e.single("quorate_connections", Gauge, "Clients' connections to this node.", float64(s.Broker.ConnectionCount()))
	exposeProcess(e, s.started)
	exposeReplicas(e, s.node.Metrics())
	s.exposeDestinations(e)
	s.exposeTransfers(e)
	for _, more := range s.Metrics {
		more(e)
	}
	_ = e.out.Flush() // fails only if the caller has gone
	return nil
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func exposeProcess(e *Exposition, started time.Time) {
	e.single("process_start_time_seconds", Gauge, "When the node started, in Unix time.", float64(started.Unix()))
	e.single("go_goroutines", Gauge, "Goroutines that exist.", float64(runtime.NumGoroutine()))
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil {
		e.single("process_cpu_seconds_total", Counter, "Processor time used.", time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds())
	}
	var size, resident int
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		if _, err := fmt.Sscan(string(statm), &size, &resident); err == nil {
			e.single("process_resident_memory_bytes", Gauge, "Resident memory.", float64(resident*os.Getpagesize()))
		}
	}
}

func exposeReplicas(e *Exposition, m cluster.Metrics) {
	type replica = cluster.ReplicaMetrics
	groupLabel := func(group uint32) string {
		if group == 0 {
			return "metadata"
		}
		return strconv.Itoa(int(group))
	}
	label := func(r replica) string { return groupLabel(r.Group) }
	each := func(name string, kind MetricType, help string, value func(replica) float64) {
		e.Family(name, kind, help)
		for _, r := range m.Replicas {
			e.Sample(value(r), "partition", label(r))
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
			e.Sample(float64(r.DiskFree), "partition", label(r))
		}
	}
	e.single("quorate_disk_reserve_bytes", Gauge, "The free space below which sends are refused.", float64(m.DiskReserve))

	followers := func(name, help string, value func(cluster.FollowerMetrics) float64) {
		e.Family(name, Gauge, help)
		for _, r := range m.Replicas {
			for _, f := range r.Followers {
				e.Sample(value(f), "partition", label(r), "replica", f.Node)
			}
		}
	}
	followers("quorate_replica_lag_entries", "Log entries that a follower lacks, as its leader sees it.", func(f cluster.FollowerMetrics) float64 { return float64(f.Behind) })
	followers("quorate_replica_reachable", "1 while a follower answers its leader.", func(f cluster.FollowerMetrics) float64 { return truth(f.Reachable) })

	e.Family("quorate_commit_duration_seconds", histogram, "From a leader's proposal until it is applied.")
	for _, r := range m.Replicas {
		e.histogram(r.Commit, "partition", label(r))
	}
	e.Family("quorate_sync_duration_seconds", histogram, "One write to the log, with its sync.")
	for _, r := range m.Replicas {
		e.histogram(r.Sync, "partition", label(r))
	}
}

// destinationMetrics are given for each queue and subscription, by its partition's leader.
var destinationMetrics = []struct {
	name  string
	kind  MetricType
	help  string
	value func(*api.Destination) float64
}{
	{"messages_ready", Gauge, "Messages that wait for a consumer.", func(d *api.Destination) float64 { return float64(d.Counts.Ready) }},
	{"messages_in_process", Gauge, "Messages that wait for an acknowledgement.", func(d *api.Destination) float64 { return float64(d.Counts.InProcess) }},
	{"messages_scheduled", Gauge, "Messages that wait for their time.", func(d *api.Destination) float64 { return float64(d.Counts.Scheduled) }},
	{"messages_bytes", Gauge, "The size of the messages held.", func(d *api.Destination) float64 { return float64(d.Counts.Bytes) }},
	{"oldest_message_age_seconds", Gauge, "How long the oldest message has been there.", func(d *api.Destination) float64 { return float64(d.OldestAgeMillis) / 1000 }},
	{"consumers", Gauge, "Open consumers.", func(d *api.Destination) float64 { return float64(d.Counts.Consumers) }},
	{"receivers", Gauge, "Consumers that have credit.", func(d *api.Destination) float64 { return float64(d.Receivers) }},
	{"suspended", Gauge, "1 while deliveries are suspended.", func(d *api.Destination) float64 { return truth(d.Suspended) }},
	{"stalled", Gauge, "1 while messages are ready, a consumer is idle, and nothing is delivered.", func(d *api.Destination) float64 { return truth(d.Stalled) }},
	{"messages_enqueued_total", Counter, "Messages stored.", func(d *api.Destination) float64 { return float64(d.Totals.Enqueued) }},
	{"messages_acknowledged_total", Counter, "Messages consumed.", func(d *api.Destination) float64 { return float64(d.Totals.Acknowledged) }},
	{"messages_redelivered_total", Counter, "Repeated deliveries.", func(d *api.Destination) float64 { return float64(d.Totals.Redelivered) }},
	{"messages_expired_total", Counter, "Messages whose time ran out.", func(d *api.Destination) float64 { return float64(d.Totals.Expired) }},
	{"messages_dead_total", Counter, "Messages that failed for good.", func(d *api.Destination) float64 { return float64(d.Totals.Dead) }},
	{"messages_dropped_total", Counter, "Messages discarded under a setting, or refused to a sender that did not wait.", func(d *api.Destination) float64 { return float64(d.Totals.Dropped) }},
	{"messages_duplicate_total", Counter, "Sends that were recognised, and not stored again.", func(d *api.Destination) float64 { return float64(d.Totals.Duplicates) }},
	{"messages_removed_total", Counter, "Messages that an operator purged, moved or redrove.", func(d *api.Destination) float64 { return float64(d.Totals.Purged + d.Totals.Moved) }},
}

// exposeDestinations leaves out temporary ones, each of which would begin series of its own.
func (s *service) exposeDestinations(e *Exposition) {
	type series struct {
		api.Destination
		labels []string
	}
	var all []series
	catalog, now, figures := s.node.Catalog(), time.Now(), s.node.LocalDestinationStats()
	for i := range figures {
		d := describe(catalog, &figures[i], now)
		if d.Temporary {
			continue
		}
		labels := []string{"destination", targetOf(&figures[i]).Destination.String(), "partition", strconv.Itoa(int(d.Partition))}
		if d.Kind == api.KindSubscription {
			// A durable subscription may have the name of a shared one.
			labels = append(labels, "subscription", cmp.Or(d.Name, fmt.Sprintf("#%d", figures[i].ID)),
				"client_id", d.ClientID, "durable", strconv.FormatBool(d.Durable))
		}
		all = append(all, series{d, labels})
	}
	for _, metric := range destinationMetrics {
		e.Family("quorate_"+metric.name, metric.kind, metric.help)
		for i := range all {
			e.Sample(metric.value(&all[i].Destination), all[i].labels...)
		}
	}
}
