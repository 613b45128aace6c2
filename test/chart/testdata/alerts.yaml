# For `promtool test rules`. Each case lists every alert that fires.
rule_files: [../../../charts/hawser/files/alerts.yaml]
tests:
  # A busy hour with a standby, throttles and passing trouble.
  - interval: 1m
    input_series:
      - {series: 'hawser_pool_passes_total{job="h"}', values: 0+1x45}
      - {series: 'leader_election_master_status{job="h",name="hawser",pod="a"}', values: 1+0x45}
      - {series: 'leader_election_master_status{job="h",name="hawser",pod="b"}', values: 0+0x45}
      - {series: 'hawser_bindings{job="h",state="stalled"}', values: 0+0x40 1+0x4}
      - {series: 'hawser_targets{job="h",state="wanted"}', values: 5+0x45}
      - {series: 'hawser_targets{job="h",state="registered"}', values: 5+0x35 4+0x9}
      - {series: 'hawser_cloud_calls_total{job="h",cloud="aws",call="list",result="success"}', values: 0+10x45}
      - {series: 'hawser_cloud_calls_total{job="h",cloud="aws",call="list",result="throttled"}', values: 0+30x45}
      - {series: 'hawser_cloud_calls_total{job="h",cloud="aws",call="list",result="error"}', values: 0+5x45}
      - {series: 'hawser_change_wait_seconds_bucket{job="h",change="deregister",le="1"}', values: 0+10x45}
      - {series: 'hawser_change_wait_seconds_bucket{job="h",change="deregister",le="30"}', values: 0+10x45}
      - {series: 'hawser_change_wait_seconds_bucket{job="h",change="deregister",le="+Inf"}', values: 0+10x45}
      - {series: 'hawser_gates_waiting{job="h"}', values: 3+0x45}
      - {series: 'hawser_gate_wait_seconds_count{job="h"}', values: 0+1x45}
      - {series: 'hawser_binding_gate_wait_seconds{job="h",binding="shop/web"}', values: 90+0x45}
      - {series: 'hawser_webhook_reachable{job="h"}', values: 1+0x42 0+0x2}
      - {series: 'hawser_drift_repairs_total{job="h"}', values: 0+0x40 1+0x4}
      - {series: 'hawser_tofu_runs_total{job="h",operation="apply",result="error"}', values: 0+0x40 1+0x4}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: []
  # Hawser goes away.
  - interval: 1m
    input_series:
      - {series: 'hawser_pool_passes_total{job="h"}', values: 0+1x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="HawserAbsent"}', value: 1}
  # Nobody leads.
  - interval: 1m
    input_series:
      - {series: 'hawser_pool_passes_total{job="h"}', values: 0+1x45}
      - {series: 'leader_election_master_status{job="h",name="hawser"}', values: 0+0x45}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="HawserNoLeader"}', value: 1}
  # The credentials are gone.
  - interval: 1m
    input_series:
      - {series: 'hawser_pool_passes_total{job="h"}', values: 0+1x45}
      - {series: 'hawser_bindings{job="h",state="stalled"}', values: 1+0x45}
      - {series: 'hawser_targets{job="h",state="wanted"}', values: 5+0x45}
      - {series: 'hawser_targets{job="h",state="registered"}', values: 4+0x45}
      - {series: 'hawser_cloud_calls_total{job="h",cloud="aws",call="list",result="denied"}', values: 0+10x45}
      - {series: 'hawser_cloud_calls_total{job="h",cloud="aws",call="list",result="success"}', values: 0+1x45}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="HawserBindingStalled"}', value: 1}
          - {labels: '{alertname="HawserTargetsNotRegistered"}', value: 1}
          - {labels: '{alertname="HawserCloudCallsFailing"}', value: 1}
  # Removals wait for the budget.
  - interval: 1m
    input_series:
      - {series: 'hawser_pool_passes_total{job="h"}', values: 0+1x45}
      - {series: 'hawser_change_wait_seconds_bucket{job="h",change="deregister",le="1"}', values: 0+1x45}
      - {series: 'hawser_change_wait_seconds_bucket{job="h",change="deregister",le="30"}', values: 0+10x45}
      - {series: 'hawser_change_wait_seconds_bucket{job="h",change="deregister",le="+Inf"}', values: 0+10x45}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="HawserSlowDeregistration"}', value: 1}
  # One rollout hangs, while the gates of others open.
  - interval: 1m
    input_series:
      - {series: 'hawser_pool_passes_total{job="h"}', values: 0+1x45}
      - {series: 'hawser_gates_waiting{job="h"}', values: 3+0x45}
      - {series: 'hawser_gate_wait_seconds_count{job="h"}', values: 0+1x45}
      - {series: 'hawser_binding_gate_wait_seconds{job="h",binding="shop/busy"}', values: 90+0x45}
      - {series: 'hawser_binding_gate_wait_seconds{job="h",binding="shop/web"}', values: 0+60x45}
    promql_expr_test:
      - expr: count by (alertname, binding) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="HawserGatesStuck",binding="shop/web"}', value: 1}
  # The replicas run, and the API server cannot call them.
  - interval: 1m
    input_series:
      - {series: 'hawser_pool_passes_total{job="h"}', values: 0+1x45}
      - {series: 'hawser_webhook_reachable{job="h"}', values: 1+0x30 0+0x14}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="HawserWebhookUnreachable"}', value: 1}
  # No gate has ever opened, so its histogram has no series.
  - interval: 1m
    input_series:
      - {series: 'hawser_pool_passes_total{job="h"}', values: 0+1x45}
      - {series: 'hawser_gates_waiting{job="h"}', values: 3+0x45}
      - {series: 'hawser_binding_gate_wait_seconds{job="h",binding="shop/web"}', values: 0+60x45}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="HawserGatesStuck"}', value: 1}
  # Something removes targets, applies fail, and a plan is held.
  - interval: 1m
    input_series:
      - {series: 'hawser_pool_passes_total{job="h"}', values: 0+1x45}
      - {series: 'hawser_drift_repairs_total{job="h"}', values: 0+1x45}
      - {series: 'hawser_tofu_runs_total{job="h",operation="apply",result="error"}', values: 0+1x45}
      - {series: 'hawser_held_plans{job="h",load_balancer="a"}', values: 1+0x45}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="HawserTargetsKeepVanishing"}', value: 1}
          - {labels: '{alertname="HawserTofuRunsFailing"}', value: 1}
          - {labels: '{alertname="HawserPlanHeld"}', value: 1}
  # Targets are held: for the few minutes of a switch, and for good.
  - interval: 1m
    input_series:
      - {series: 'hawser_pool_passes_total{job="h"}', values: 0+1x45}
      - {series: 'hawser_held_targets{job="h",cause="Replaced"}', values: 0+0x39 2+0x5}
      - {series: 'hawser_held_targets{job="h",cause="Retired"}', values: 2+0x45}
      - {series: 'hawser_binding_targets{job="h",binding="shop/switch",state="held"}', values: 0+0x39 2+0x5}
      - {series: 'hawser_binding_targets{job="h",binding="shop/web",state="held"}', values: 2+0x45}
    promql_expr_test:
      - expr: count by (alertname, binding) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="HawserTargetsHeld",binding="shop/web"}', value: 1}
  # One binding has nothing healthy for a moment, and another for good. A suspended one keeps its targets.
  - interval: 1m
    input_series:
      - {series: 'hawser_pool_passes_total{job="h"}', values: 0+1x45}
      - {series: 'hawser_binding_outage{job="h",binding="shop/blip"}', values: _x44 1 1}
      - {series: 'hawser_binding_outage{job="h",binding="shop/web"}', values: _x40 1+0x5}
      - {series: 'hawser_binding_targets{job="h",binding="shop/suspended",state="held"}', values: 2+0x45}
      - {series: 'hawser_held_targets{job="h",cause="Retired"}', values: 0+0x45}
    promql_expr_test:
      - expr: count by (alertname, binding) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="HawserNothingHealthy",binding="shop/web"}', value: 1}
  # A Drain is made at the start, and nobody deletes it.
  - interval: 5m
    input_series:
      - {series: 'hawser_pool_passes_total{job="h"}', values: 0+1x300}
      - {series: 'hawser_oldest_drain_timestamp_seconds{job="h"}', values: 0+0x300}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 23h
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="HawserDrainForgotten"}', value: 1}
