{{/*
The alerts. Each one's remedy is in docs/reference/alerts.md.
The defaults are repeated here, since the values may be missing after an upgrade with --reuse-values.
*/}}
{{- define "usher.alerts" -}}
{{- $set := .Values.metrics.prometheusRule.thresholds | default dict }}
{{- $errorPercent := dig "admissionErrorPercent" 1 $set }}
{{- $slowSeconds := dig "admissionSeconds" 1 $set }}
{{- $certificateDays := dig "certificateDays" 7 $set }}
{{- $heldHours := dig "heldHours" 6 $set }}
{{- $docs := .Values.metrics.prometheusRule.docsURL | default (printf "%s/blob/main/docs" .Chart.Home) | trimSuffix "/" }}
{{- $queueDepth := dig "queueDepth" 100 $set -}}
groups:
- name: usher
  rules:
  - alert: UsherWebhookDown
    expr: absent(usher_certificate_expiry_timestamp_seconds > 0)
    for: {{ dig "webhookDownMinutes" 5 $set }}m
    labels: {severity: critical}
    annotations:
      summary: No usher webhook replica is serving. Strict namespaces cannot create runs.
      runbook_url: {{ printf "%s/reference/alerts.md#usherwebhookdown" $docs | quote }}
  - alert: UsherNoLeader
    expr: absent(usher_controller_leader == 1)
    for: {{ dig "noLeaderMinutes" 5 $set }}m
    labels: {severity: critical}
    annotations:
      summary: No usher controller leads. Held runs do not start.
      runbook_url: {{ printf "%s/reference/alerts.md#ushernoleader" $docs | quote }}
  - alert: UsherWatchStalled
    expr: max by (resource) (usher_watch_stalled) == 1
    for: {{ dig "watchStalledMinutes" 5 $set }}m
    labels: {severity: critical}
    annotations:
      summary: A controller cannot watch a resource. The work that depends on it waits.
      runbook_url: {{ printf "%s/reference/alerts.md#usherwatchstalled" $docs | quote }}
  - alert: UsherAdmissionErrors
    expr: 100 * sum(rate(usher_admission_requests_total{outcome=~"error|bad_request"}[5m])) / sum(rate(usher_admission_requests_total[5m])) > {{ $errorPercent }}
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: More than {{ $errorPercent }}% of admission requests end in an error.
      runbook_url: {{ printf "%s/reference/alerts.md#usheradmissionerrors" $docs | quote }}
  - alert: UsherAdmissionSlow
    expr: histogram_quantile(0.99, sum by (le) (rate(usher_admission_duration_seconds_bucket[5m]))) > {{ $slowSeconds }}
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The slowest 1% of admission requests take more than {{ $slowSeconds }} s.
      runbook_url: {{ printf "%s/reference/alerts.md#usheradmissionslow" $docs | quote }}
  - alert: UsherCertificateExpiring
    expr: min(usher_certificate_expiry_timestamp_seconds > 0) - time() < {{ $certificateDays }} * 86400
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: The webhook's certificate expires within {{ $certificateDays }} days.
      runbook_url: {{ printf "%s/reference/alerts.md#ushercertificateexpiring" $docs | quote }}
  - alert: UsherCertificateSecretInvalid
    expr: max(usher_certificate_secret_invalid) == 1
    for: {{ dig "secretInvalidMinutes" 10 $set }}m
    labels: {severity: warning}
    annotations:
      summary: The TLS Secret is unusable. A restarted webhook replica will not become ready.
      runbook_url: {{ printf "%s/reference/alerts.md#ushercertificatesecretinvalid" $docs | quote }}
  - alert: UsherRunWritesFailing
    expr: sum(increase(usher_run_write_failures_total[5m])) > {{ dig "writeFailures" 0 $set }}
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Usher keeps failing to start or cancel a run.
      runbook_url: {{ printf "%s/reference/alerts.md#usherrunwritesfailing" $docs | quote }}
  - alert: UsherQueueStalled
    expr: >-
      sum by (control_namespace, control) (usher_control_runs_waiting) > 0
      and sum by (control_namespace, control) (increase(usher_control_wait_seconds_bucket{le="+Inf"}[5m])) == 0
      and max by (control_namespace, control) (usher_control_paused) == 0
    for: {{ dig "stalledMinutes" 60 $set }}m
    labels: {severity: warning}
    annotations:
      summary: Runs wait under {{ "{{ $labels.control_namespace }}/{{ $labels.control }}" }}, and none has started.
      runbook_url: {{ printf "%s/reference/alerts.md#usherqueuestalled" $docs | quote }}
  - alert: UsherRunHeldLong
    expr: time() - min(usher_oldest_unpaused_run_timestamp_seconds > 0) > {{ $heldHours }} * 3600
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A run has waited for more than {{ $heldHours }} hours, not counting pauses.
      runbook_url: {{ printf "%s/reference/alerts.md#usherrunheldlong" $docs | quote }}
  - alert: UsherQueueDeep
    expr: max(usher_queue_depth_max) > {{ $queueDepth }}
    for: 30m
    labels: {severity: info}
    annotations:
      summary: More than {{ $queueDepth }} runs wait in one group.
      runbook_url: {{ printf "%s/reference/alerts.md#usherqueuedeep" $docs | quote }}
  - alert: UsherControlNotReady
    expr: max(usher_controls_not_ready) > {{ dig "controlsNotReady" 0 $set }}
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A concurrency control governs nothing.
      runbook_url: {{ printf "%s/reference/alerts.md#ushercontrolnotready" $docs | quote }}
  - alert: UsherClaimsOrphaned
    expr: max(usher_claims_orphaned) > {{ dig "orphanedClaims" 0 $set }}
    for: 24h
    labels: {severity: info}
    annotations:
      summary: Claims look leaked, and their runs are gone.
      runbook_url: {{ printf "%s/reference/alerts.md#usherclaimsorphaned" $docs | quote }}
{{- end }}
