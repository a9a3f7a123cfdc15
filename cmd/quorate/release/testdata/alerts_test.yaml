# For `promtool test rules`. Each case checks which alerts fire, and with which labels.
evaluation_interval: 30s
rule_files: [../../../../docs/deploy/alerts.yaml]
tests:
  - name: a healthy cluster, through a change of leader and a restart, is quiet
    interval: 1m
    input_series:
      - { series: 'up{job="quorate", instance="a"}', values: 1x20 0 1x20 }
      - { series: 'up{job="quorate", instance="b"}', values: 1x42 }
      - { series: 'quorate_ready{job="quorate", instance="a"}', values: 1x20 stale 0 1x19 }
      - { series: 'quorate_partition_info{job="quorate", instance="b", partition="1"}', values: 1x42 }
      - { series: 'quorate_partition_leader{job="quorate", instance="a", partition="1"}', values: 1x20 stale 0x20 }
      - { series: 'quorate_partition_leader{job="quorate", instance="b", partition="1"}', values: 0x20 1x21 }
      - { series: 'quorate_messages_dead_total{job="quorate", instance="a", destination="queue:q", partition="1"}', values: 3x20 stale }
      - { series: 'quorate_messages_dead_total{job="quorate", instance="b", destination="queue:q", partition="1"}', values: _x21 3x21 }
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 21m30s
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 23m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 36m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 40m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
  - name: a total outage keeps the critical alert and raises another, until it ends
    interval: 1m
    input_series:
      - { series: 'up{job="quorate", instance="a"}', values: 1x9 0x89 1x9 }
      - { series: 'quorate_partition_leader{job="quorate", instance="a", partition="1"}', values: 1x4 0x4 stale _x89 1x9 }
    promql_expr_test:
      - eval_time: 9m
        expr: count by (alertname, partition) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples:
          - { labels: '{alertname="QuoratePartitionWithoutLeader", partition="1"}', value: 1 }
      - eval_time: 12m
        expr: count by (alertname, partition) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples:
          - { labels: '{alertname="QuoratePartitionWithoutLeader", partition="1"}', value: 1 }
          - { labels: '{alertname="QuorateClusterDown"}', value: 1 }
      - eval_time: 95m
        expr: count by (alertname, partition) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples:
          - { labels: '{alertname="QuoratePartitionWithoutLeader", partition="1"}', value: 1 }
          - { labels: '{alertname="QuorateClusterDown"}', value: 1 }
      - eval_time: 102m
        expr: count by (alertname) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples: []
  - name: the targets vanish
    interval: 1m
    input_series:
      - { series: 'up{job="quorate", instance="a"}', values: 1x4 stale }
      - { series: 'quorate_partition_leader{job="quorate", instance="a", partition="1"}', values: 1x4 stale }
    promql_expr_test:
      - eval_time: 7m
        expr: count by (alertname) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples:
          - { labels: '{alertname="QuoratePartitionWithoutLeader"}', value: 1 }
          - { labels: '{alertname="QuorateClusterDown"}', value: 1 }
  - name: every replica of one partition is down
    interval: 1m
    input_series:
      - { series: 'up{job="quorate", instance="b"}', values: 1x9 }
      - { series: 'quorate_partition_info{job="quorate", instance="b", partition="4"}', values: 1x9 }
    promql_expr_test:
      - eval_time: 2m
        expr: count by (alertname, partition) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples:
          - { labels: '{alertname="QuoratePartitionWithoutLeader", partition="4"}', value: 1 }
  - name: a full disk takes its node down
    interval: 1m
    input_series:
      - { series: 'up{job="quorate", instance="a"}', values: 1x4 0x89 1x9 }
      - { series: 'quorate_disk_reserve_bytes{job="quorate", instance="a"}', values: 100x4 stale _x89 100x9 }
      - { series: 'quorate_disk_free_bytes{job="quorate", instance="a", partition="1"}', values: 50x4 stale _x89 900x9 }
    promql_expr_test:
      - eval_time: 3m
        expr: count by (instance) (ALERTS{alertstate="firing", alertname="QuorateDiskNearlyFull"})
        exp_samples:
          - { labels: '{instance="a"}', value: 1 }
      - eval_time: 90m
        expr: count by (instance) (ALERTS{alertstate="firing", alertname="QuorateDiskNearlyFull"})
        exp_samples:
          - { labels: '{instance="a"}', value: 1 }
      - eval_time: 97m
        expr: count by (instance) (ALERTS{alertstate="firing", alertname="QuorateDiskNearlyFull"})
        exp_samples: []
  - name: a node crashes again and again before it is ready
    interval: 1m
    input_series:
      - { series: 'up{job="quorate", instance="a"}', values: 1 0 1 0 1 0 1 0 }
      - { series: 'quorate_ready{job="quorate", instance="a"}', values: 0 stale 0 stale 0 stale 0 stale }
    promql_expr_test:
      - eval_time: 7m
        expr: count by (instance) (ALERTS{alertstate="firing", alertname="QuorateNodeNotReady"})
        exp_samples:
          - { labels: '{instance="a"}', value: 1 }
  - name: what a leader reported stands until the next leader reports otherwise
    interval: 1m
    input_series:
      - { series: 'quorate_stalled{job="quorate", instance="a", destination="queue:q", partition="1"}', values: 1x14 stale }
      - { series: 'quorate_stalled{job="quorate", instance="b", destination="queue:q", partition="1"}', values: _x30 1x4 0x4 }
      - { series: 'quorate_oldest_message_age_seconds{job="quorate", instance="a", destination="queue:q", partition="1"}', values: 4000x14 stale }
      - { series: 'quorate_oldest_message_age_seconds{job="quorate", instance="b", destination="queue:q", partition="1"}', values: _x30 4000x4 1x4 }
      - { series: 'quorate_messages_ready{job="quorate", instance="a", destination="queue:q", partition="1"}', values: 5x14 stale }
      - { series: 'quorate_messages_ready{job="quorate", instance="b", destination="queue:q", partition="1"}', values: _x30 5x4 5x4 }
      - { series: 'quorate_replica_reachable{job="quorate", instance="a", partition="1", replica="c"}', values: 0x14 stale }
      - { series: 'quorate_replica_reachable{job="quorate", instance="b", partition="1", replica="c"}', values: _x30 0x4 1x4 }
      - { series: 'quorate_partition_leader{job="quorate", instance="a", partition="1"}', values: 1x14 stale }
      - { series: 'quorate_partition_leader{job="quorate", instance="b", partition="1"}', values: 0x29 1x9 }
    promql_expr_test:
      - eval_time: 14m
        expr: count by (alertname) (ALERTS{alertstate="firing", alertname=~"Quorate(Delivery|Old|Replica).*"})
        exp_samples:
          - { labels: '{alertname="QuorateDeliveryStalled"}', value: 1 }
          - { labels: '{alertname="QuorateOldMessages"}', value: 1 }
          - { labels: '{alertname="QuorateReplicaBehind"}', value: 1 }
      - eval_time: 25m
        expr: count by (alertname) (ALERTS{alertstate="firing", alertname=~"Quorate(Delivery|Old|Replica).*"})
        exp_samples:
          - { labels: '{alertname="QuorateDeliveryStalled"}', value: 1 }
          - { labels: '{alertname="QuorateOldMessages"}', value: 1 }
          - { labels: '{alertname="QuorateReplicaBehind"}', value: 1 }
      - eval_time: 30m30s
        expr: count by (alertname) (ALERTS{alertstate="firing", alertname=~"Quorate(Delivery|Old|Replica).*"})
        exp_samples:
          - { labels: '{alertname="QuorateDeliveryStalled"}', value: 1 }
          - { labels: '{alertname="QuorateOldMessages"}', value: 1 }
          - { labels: '{alertname="QuorateReplicaBehind"}', value: 1 }
      - eval_time: 37m
        expr: count by (alertname) (ALERTS{alertstate="firing", alertname=~"Quorate(Delivery|Old|Replica).*"})
        exp_samples: []
  - name: a new queue loses messages before its first scrape
    interval: 1m
    input_series:
      - { series: 'quorate_partition_leader{job="quorate", instance="a", partition="1"}', values: 1x45 }
      - { series: 'quorate_messages_dead_total{job="quorate", instance="a", destination="queue:q", partition="1"}', values: _x20 2x25 }
      - { series: 'quorate_messages_dropped_total{job="quorate", instance="a", destination="queue:q", partition="1"}', values: _x20 990x25 }
    promql_expr_test:
      - eval_time: 22m
        expr: count by (alertname) (ALERTS{alertstate="firing", alertname=~"Quorate(Dead|Messages).*"})
        exp_samples:
          - { labels: '{alertname="QuorateDeadLetters"}', value: 1 }
          - { labels: '{alertname="QuorateMessagesDropped"}', value: 1 }
      - eval_time: 40m
        expr: count by (alertname) (ALERTS{alertstate="firing", alertname=~"Quorate(Dead|Messages).*"})
        exp_samples: []
