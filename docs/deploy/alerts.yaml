# Prometheus rules for one cluster, scraped as the job "quorate".
#
# A series vanishes with the node or the leader that reports it, and that must not look like good news.
# So several rules read their own entry in ALERTS, and stay as they are while nobody can report.
groups:
  - name: quorate
    rules:
      - alert: QuorateClusterDown
        expr: absent(up{job="quorate"} == 1)
        for: 30s
        labels: { severity: critical }
        annotations: { summary: "No node answers" }
      - alert: QuorateNodeDown
        expr: up{job="quorate"} == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} does not answer; the cluster may not bear another loss" }
      - alert: QuorateNodeNotReady
        # The second part keeps the clock running while a node crashes again and again.
        expr: quorate_ready == 0 or up{job="quorate"} == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} takes no clients; its /readyz says why" }
      - alert: QuoratePartitionWithoutLeader
        expr: |
          group by (partition) (
            quorate_partition_info
            or last_over_time(quorate_partition_leader[10m])
            or ALERTS{alertname="QuoratePartitionWithoutLeader"} unless on () up{job="quorate"} == 1
          ) unless on (partition) quorate_partition_leader == 1
        for: 30s
        labels: { severity: critical }
        annotations: { summary: "Partition {{ $labels.partition }} has no leader, so its destinations wait" }
      - alert: QuorateFrequentElections
        expr: max by (partition) (increase(quorate_partition_elections_total[15m])) > 10
        labels: { severity: warning }
        annotations: { summary: "Partition {{ $labels.partition }} keeps changing its leader; check the network and election_timeout" }
      - alert: QuorateReplicaBehind
        expr: |
          group by (partition, replica) (
            quorate_replica_lag_entries > 10000
            or quorate_replica_reachable == 0
            or ALERTS{alertname="QuorateReplicaBehind"} unless on (partition) quorate_partition_leader == 1
          )
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The replica of partition {{ $labels.partition }} on {{ $labels.replica }} does not keep up" }
      - alert: QuorateDiskNearlyFull
        expr: |
          min by (instance) (quorate_disk_free_bytes) < 4 * max by (instance) (quorate_disk_reserve_bytes)
          or group by (instance) (ALERTS{alertname="QuorateDiskNearlyFull"}) and on (instance) up{job="quorate"} == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} is near its disk reserve, at which sends are refused" }
      - alert: QuorateSlowDisk
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(quorate_sync_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Syncs on {{ $labels.instance }} are slow" }
      - alert: QuorateDeliveryStalled
        expr: |
          group by (partition, destination, subscription, client_id) (
            quorate_stalled == 1
            or ALERTS{alertname="QuorateDeliveryStalled"} unless on (partition) quorate_partition_leader == 1
          )
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.destination }} has ready messages and idle consumers; run quorate queue why" }
      - alert: QuorateOldMessages
        expr: |
          group by (partition, destination, subscription, client_id) (
            quorate_oldest_message_age_seconds{destination!="queue:mq.sys.dmq"} > 3600 and quorate_messages_ready > 0
            or ALERTS{alertname="QuorateOldMessages"} unless on (partition) quorate_partition_leader == 1
          )
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A message has waited in {{ $labels.destination }} for over an hour" }
      # Only a partition's leader reports its destinations, so these leave out the node before they look for growth.
      # A series that is new, and already above zero, has grown too.
      - alert: QuorateDeadLetters
        expr: |
          delta((max by (destination, subscription, client_id) (quorate_messages_dead_total))[15m:1m]) > 0
          or max by (destination, subscription, client_id) (
            (quorate_messages_dead_total > 0 unless on (destination, subscription, client_id) quorate_messages_dead_total offset 15m)
            and on (partition) quorate_partition_leader offset 15m == 1
          )
        labels: { severity: warning }
        annotations: { summary: "Messages of {{ $labels.destination }} have failed for good" }
      - alert: QuorateMessagesDropped
        expr: |
          delta((max by (destination, subscription, client_id) (quorate_messages_dropped_total))[15m:1m]) > 0
          or max by (destination, subscription, client_id) (
            (quorate_messages_dropped_total > 0 unless on (destination, subscription, client_id) quorate_messages_dropped_total offset 15m)
            and on (partition) quorate_partition_leader offset 15m == 1
          )
        labels: { severity: warning }
        annotations: { summary: "Messages for {{ $labels.destination }} were discarded under a setting, or refused unheard" }
