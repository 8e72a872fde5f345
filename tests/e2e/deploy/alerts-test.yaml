rule_files: [../../../deploy/chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'trimtab_leader{pod="a"}', values: 1x10 0x10}
      - {series: 'trimtab_leader{pod="b"}', values: 0x21}
      - {series: 'trimtab_faults_total{decision="batch",reason="Trap"}', values: 0+4x21}
    alert_rule_test:
      - {eval_time: 10m, alertname: TrimtabHasNoLeader}
      - eval_time: 20m
        alertname: TrimtabHasNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No trimtab host leads, so held StatefulSets take no updates."}
      - eval_time: 20m
        alertname: TrimtabPluginFaulting
        exp_alerts:
          - exp_labels: {severity: warning, decision: batch, reason: Trap}
            exp_annotations: {summary: "A batch plugin keeps failing with Trap, and its subjects hold."}
  - interval: 1m
    input_series:
      - {series: 'trimtab_standby_oldest_sync_timestamp_seconds{pod="a"}', values: 0x99 600x30}
      - {series: 'trimtab_standby_oldest_sync_timestamp_seconds{pod="b"}', values: 0x130}
    alert_rule_test:
      - {eval_time: 90m, alertname: TrimtabStandbyStale}
      - eval_time: 110m
        alertname: TrimtabStandbyStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A dormant Standby has had no complete sync for an hour. `trimtab status` says why."}
