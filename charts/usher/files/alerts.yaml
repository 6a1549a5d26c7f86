# Each alert's remedy is in docs/operations.md.
groups:
- name: usher
  rules:
  - alert: UsherWebhookDown
    expr: absent(usher_certificate_expiry_timestamp_seconds > 0)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No usher webhook replica is serving. Strict namespaces cannot create runs.
  - alert: UsherNoLeader
    expr: absent(usher_controller_leader == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No usher controller leads. Held runs do not start.
  - alert: UsherAdmissionErrors
    expr: sum(rate(usher_admission_requests_total{outcome=~"error|bad_request"}[5m])) / sum(rate(usher_admission_requests_total[5m])) > 0.01
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: More than 1% of admission requests end in an error.
  - alert: UsherAdmissionSlow
    expr: histogram_quantile(0.99, sum by (le) (rate(usher_admission_duration_seconds_bucket[5m]))) > 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The slowest 1% of admission requests take more than a second.
  - alert: UsherCertificateExpiring
    expr: min(usher_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: The webhook's certificate expires within a week.
  - alert: UsherCertificateSecretInvalid
    expr: max(usher_certificate_secret_invalid) == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The TLS Secret is unusable. A restarted webhook replica will not become ready.
  - alert: UsherRunWritesFailing
    expr: sum(increase(usher_run_write_failures_total[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Usher keeps failing to start or cancel a run.
  - alert: UsherRunHeldLong
    expr: time() - min(usher_oldest_held_run_timestamp_seconds > 0) > 6 * 3600
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A run has waited for more than six hours.
  - alert: UsherQueueDeep
    expr: max(usher_queue_depth_max) > 100
    for: 30m
    labels: {severity: info}
    annotations:
      summary: More than 100 runs wait in one group.
  - alert: UsherControlNotReady
    expr: max(usher_controls_not_ready) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A concurrency control governs nothing.
  - alert: UsherClaimsOrphaned
    expr: max(usher_claims_orphaned) > 0
    for: 24h
    labels: {severity: info}
    annotations:
      summary: Claims look leaked, and their runs are gone.
