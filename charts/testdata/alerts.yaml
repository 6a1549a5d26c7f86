# Read by "promtool test rules", beside the rules as the chart renders them. Time starts at 0.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
- name: a healthy usher fires nothing
  interval: 1m
  input_series:
  - {series: 'usher_controller_leader{pod="a"}', values: '1+0x1560'}
  - {series: 'usher_controller_leader{pod="b"}', values: '0+0x1560'}
  - {series: 'usher_admission_requests_total{outcome="patched"}', values: '0+1000x1560'}
  - {series: 'usher_admission_requests_total{outcome="error"}', values: '0+5x1560'}
  - {series: 'usher_admission_duration_seconds_bucket{le="0.4096"}', values: '0+999x1560'}
  - {series: 'usher_admission_duration_seconds_bucket{le="6.5536"}', values: '0+1000x1560'}
  - {series: 'usher_admission_duration_seconds_bucket{le="+Inf"}', values: '0+1000x1560'}
  - {series: 'usher_certificate_expiry_timestamp_seconds', values: '2000000+0x1560'}
  - {series: 'usher_certificate_secret_invalid', values: '0+0x1560'}
  - {series: 'usher_run_write_failures_total', values: '1+0x1560'}
  # A paused control has held a run all this time.
  - {series: 'usher_oldest_held_run_timestamp_seconds', values: '60+0x1560'}
  - {series: 'usher_oldest_unpaused_run_timestamp_seconds', values: '0+0x1560'}
  - {series: 'usher_queue_depth_max', values: '100+0x1560'}
  - {series: 'usher_controls_not_ready', values: '0+0x1560'}
  - {series: 'usher_claims_orphaned', values: '0+0x1560'}
  - {series: 'usher_watch_stalled{resource="pods"}', values: '0+0x1560'}
  promql_expr_test:
  - expr: sum by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 25h
    exp_samples: []

- name: an unwell one fires every warning
  interval: 1m
  input_series:
  - {series: 'usher_controller_leader{pod="a"}', values: '1+0x1560'}
  - {series: 'usher_controller_leader{pod="b"}', values: '0+0x1560'}
  - {series: 'usher_admission_requests_total{outcome="patched"}', values: '0+1000x1560'}
  - {series: 'usher_admission_requests_total{outcome="error"}', values: '0+50x1560'}
  - {series: 'usher_admission_duration_seconds_bucket{le="0.4096"}', values: '0+500x1560'}
  - {series: 'usher_admission_duration_seconds_bucket{le="6.5536"}', values: '0+1000x1560'}
  - {series: 'usher_admission_duration_seconds_bucket{le="+Inf"}', values: '0+1000x1560'}
  - {series: 'usher_certificate_expiry_timestamp_seconds', values: '400000+0x1560'}
  - {series: 'usher_certificate_secret_invalid', values: '1+0x1560'}
  - {series: 'usher_run_write_failures_total', values: '1+1x1560'}
  - {series: 'usher_oldest_unpaused_run_timestamp_seconds', values: '60+0x1560'}
  - {series: 'usher_queue_depth_max', values: '101+0x1560'}
  - {series: 'usher_controls_not_ready', values: '1+0x1560'}
  - {series: 'usher_claims_orphaned', values: '2+0x1560'}
  - {series: 'usher_watch_stalled{resource="pods"}', values: '1+0x1560'}
  promql_expr_test:
  - expr: sum by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 25h
    exp_samples:
    - {labels: '{alertname="UsherWatchStalled"}', value: 1}
    - {labels: '{alertname="UsherAdmissionErrors"}', value: 1}
    - {labels: '{alertname="UsherAdmissionSlow"}', value: 1}
    - {labels: '{alertname="UsherCertificateExpiring"}', value: 1}
    - {labels: '{alertname="UsherCertificateSecretInvalid"}', value: 1}
    - {labels: '{alertname="UsherRunWritesFailing"}', value: 1}
    - {labels: '{alertname="UsherRunHeldLong"}', value: 1}
    - {labels: '{alertname="UsherQueueDeep"}', value: 1}
    - {labels: '{alertname="UsherControlNotReady"}', value: 1}
    - {labels: '{alertname="UsherClaimsOrphaned"}', value: 1}

- name: one that is down says so
  interval: 1m
  input_series:
  - {series: 'usher_controller_leader{pod="a"}', values: '0+0x1560'}
  promql_expr_test:
  - expr: sum by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 25h
    exp_samples:
    - {labels: '{alertname="UsherWebhookDown"}', value: 1}
    - {labels: '{alertname="UsherNoLeader"}', value: 1}

- name: a queue that stands still is named, unless it is paused
  interval: 1m
  input_series:
  - {series: 'usher_control_runs_waiting{control_namespace="ci",control="stuck"}', values: '2+0x90'}
  - {series: 'usher_control_wait_seconds_bucket{le="+Inf",control_namespace="ci",control="stuck"}', values: '7+0x90'}
  - {series: 'usher_control_paused{control_namespace="ci",control="stuck"}', values: '0+0x90'}
  - {series: 'usher_control_runs_waiting{control_namespace="ci",control="busy"}', values: '2+0x90'}
  - {series: 'usher_control_wait_seconds_bucket{le="+Inf",control_namespace="ci",control="busy"}', values: '0+0x45 1+0x45'}
  - {series: 'usher_control_paused{control_namespace="ci",control="busy"}', values: '0+0x90'}
  - {series: 'usher_control_runs_waiting{control_namespace="ci",control="frozen"}', values: '2+0x90'}
  - {series: 'usher_control_wait_seconds_bucket{le="+Inf",control_namespace="ci",control="frozen"}', values: '0+0x90'}
  - {series: 'usher_control_paused{control_namespace="ci",control="frozen"}', values: '1+0x90'}
  promql_expr_test:
  - expr: sum by (control) (ALERTS{alertname="UsherQueueStalled",alertstate="firing"})
    eval_time: 80m
    exp_samples: [{labels: '{control="stuck"}', value: 1}]
