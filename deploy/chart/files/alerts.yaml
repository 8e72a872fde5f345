groups:
  - name: trimtab
    rules:
      - alert: TrimtabHasNoLeader
        expr: absent(trimtab_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No trimtab host leads, so held StatefulSets take no updates.
      - alert: TrimtabPolicyNotReady
        expr: max(trimtab_policies_not_ready) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A DecisionPolicy was refused or rolled back. `trimtab status` says why.
      - alert: TrimtabPluginFaulting
        expr: sum by (decision, reason) (rate(trimtab_faults_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.decision }} plugin keeps failing with {{ $labels.reason }}, and its subjects hold.
      - alert: TrimtabReconcilesFailing
        expr: sum by (kind) (rate(trimtab_reconciles_total{result="failed"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reconciling a {{ $labels.kind }} keeps failing.
      - alert: TrimtabMigrationNotProgressing
        expr: max(trimtab_migrations_running) > 0 and sum(rate(trimtab_migration_objects_rewritten_total[15m])) == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: A running StorageMigration has rewritten nothing for an hour. It may be resting.
      - alert: TrimtabStandbyStale
        expr: time() - max(trimtab_standby_oldest_sync_timestamp_seconds > 0) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A dormant Standby has had no complete sync for an hour. `trimtab status` says why.
