{{- /* A policy, and not the webhook, so that it also holds while usher is down. Only an admin can write a cluster control. */}}
{{- $metadata := omit (include "usher.metadata" (list . "usher-write-rules") | fromYaml) "namespace" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [tekton.dev], apiVersions: ["*"], resources: [concurrencycontrols], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: writes-a-rule
    expression: |-
      object.?spec.?requests.orValue('') != '' && (oldObject == null || object.?spec.?requests != oldObject.?spec.?requests)
      || object.?spec.?queue.?priority.orValue('') != '' && (oldObject == null || object.?spec.?queue.?priority != oldObject.?spec.?queue.?priority)
  validations:
  - reason: Forbidden
    message: >-
      adding or changing the rule spec.requests or spec.queue.priority takes the verb write-rules on concurrencycontrols.tekton.dev.
      Ask an admin for the ClusterRole usher-write-rules, or use the runs' annotations in place of a rule
    expression: authorizer.group('tekton.dev').resource('concurrencycontrols').namespace(request.namespace).check('write-rules').allowed()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: usher-write-rules
  validationActions: [Deny]
