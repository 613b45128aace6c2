groups:
  - name: hawser
    rules:
      - alert: HawserAbsent
        expr: absent(hawser_pool_passes_total)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Hawser is being scraped. Pools keep their targets, but do not follow the pods.
          runbook_url: docs/guides/runbooks.md#hawserabsent
      - alert: HawserNoLeader
        expr: max by (job) (leader_election_master_status{name="hawser"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease. Run hawser check.
          runbook_url: docs/guides/runbooks.md#hawsernoleader
      - alert: HawserWebhookUnreachable
        expr: max by (job) (hawser_webhook_reachable) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server cannot call Hawser, so new pods of bound Services wait or start unprotected. Run hawser check.
          runbook_url: docs/guides/runbooks.md#hawserwebhookunreachable
      - alert: HawserNothingHealthy
        expr: max by (job, binding) (hawser_binding_outage) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: None of the targets of {{ $labels.binding }} is healthy.
          runbook_url: docs/guides/runbooks.md#hawsernothinghealthy
      - alert: HawserBindingStalled
        expr: sum by (job) (hawser_bindings{state="stalled"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A binding needs a person. Run hawser status -A.
          runbook_url: docs/guides/runbooks.md#hawserbindingstalled
      - alert: HawserTargetsNotRegistered
        expr: sum by (job) (hawser_targets{state="wanted"}) > sum by (job) (hawser_targets{state="registered"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Wanted targets are missing from their pools. Run hawser status -A.
          runbook_url: docs/guides/runbooks.md#hawsertargetsnotregistered
      - alert: HawserCloudCallsFailing
        expr: >-
          sum by (job, cloud) (rate(hawser_cloud_calls_total{result=~"denied|error"}[5m]))
          / sum by (job, cloud) (rate(hawser_cloud_calls_total[5m])) > 0.5
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Most calls to the cloud fail. Run hawser check.
          runbook_url: docs/guides/runbooks.md#hawsercloudcallsfailing
      - alert: HawserSlowDeregistration
        expr: histogram_quantile(0.9, sum by (job, le) (rate(hawser_change_wait_seconds_bucket{change="deregister"}[10m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Removals wait over 10 s for their call, so requests may reach pods that are gone. Look at the throttles.
          runbook_url: docs/guides/runbooks.md#hawserslowderegistration
      - alert: HawserGatesStuck
        expr: max by (job, binding) (hawser_binding_gate_wait_seconds) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: A pod has waited at the gate of {{ $labels.binding }} for 15 minutes. Run hawser explain on it.
          runbook_url: docs/guides/runbooks.md#hawsergatesstuck
      - alert: HawserTargetsHeld
        # The second part leaves out what a user has asked to keep.
        expr: max by (job, binding) (hawser_binding_targets{state="held"}) > 0 and on (job) sum by (job) (hawser_held_targets) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Hawser keeps targets of {{ $labels.binding }} that are no longer wanted, to prevent an outage.
          runbook_url: docs/guides/runbooks.md#hawsertargetsheld
      - alert: HawserDrainForgotten
        expr: time() - min by (job) (hawser_oldest_drain_timestamp_seconds) > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: A Drain is over a day old. kubectl get drains lists it, and hawser undrain brings its targets back.
          runbook_url: docs/guides/runbooks.md#hawserdrainforgotten
      - alert: HawserTargetsKeepVanishing
        expr: sum by (job) (increase(hawser_drift_repairs_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Something else keeps removing Hawser's targets. Run hawser check.
          runbook_url: docs/guides/runbooks.md#hawsertargetskeepvanishing
      - alert: HawserTofuRunsFailing
        expr: sum by (job) (increase(hawser_tofu_runs_total{result="error"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: OpenTofu runs keep failing. The Ingress's events say why.
          runbook_url: docs/guides/runbooks.md#hawsertofurunsfailing
      - alert: HawserPlanHeld
        expr: sum by (job) (hawser_held_plans) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A load balancer's plan waits for approval. Run hawser status.
          runbook_url: docs/guides/runbooks.md#hawserplanheld
