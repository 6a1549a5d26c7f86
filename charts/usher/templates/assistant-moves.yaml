{{- /*
RBAC can only grant a patch of every StatefulSet, which would let a stolen token run any image in any namespace.
This narrows it to where an affinity assistant's pod is placed.
*/}}
{{- if and (eq .Values.affinity.mode "Enforce") (eq (include "usher.moveAssistants" .) "true") }}
{{- $metadata := omit (include "usher.metadata" (list . "usher-assistant-moves") | fromYaml) "namespace" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [UPDATE]}
  matchConditions:
  - name: by-usher
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:usher-controller'
  variables:
  - {name: now, expression: dyn(object.spec)}
  - {name: was, expression: dyn(oldObject.spec)}
  validations:
  - message: usher may change only Tekton's affinity assistants
    expression: oldObject.metadata.?labels[?'app.kubernetes.io/component'].orValue('') == 'affinity-assistant'
  - message: usher may change only where an affinity assistant's pod is placed
    expression: |-
      object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      && [variables.now, variables.was].all(spec,
        spec.all(k, k in ['template', 'updateStrategy'] || variables.now[?k] == variables.was[?k])
        && spec.template.spec.all(k, k in ['nodeSelector', 'affinity', 'tolerations'] || variables.now.template.spec[?k] == variables.was.template.spec[?k]))
      && variables.now.template.metadata == variables.was.template.metadata
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: usher-assistant-moves
  validationActions: [Deny]
---
{{- /* After a move usher writes back the placement in this record. A forged one would have it write what a policy denies the tenant. */}}
{{- $metadata = omit (include "usher.metadata" (list . "usher-move-records") | fromYaml) "namespace" }}
{{- $record := "metadata.?annotations[?'usher.tekton.dev/moves']" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: writes-a-record
    expression: object.{{ $record }}.hasValue() && (oldObject == null || object.{{ $record }} != oldObject.{{ $record }})
  validations:
  # That is usher, or an admin who restores a backup.
  - reason: Forbidden
    message: only usher writes the annotation usher.tekton.dev/moves. Leave it as it is, or remove it
    expression: authorizer.group('apps').resource('statefulsets').check('patch').allowed()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: usher-move-records
  validationActions: [Deny]
{{- end }}
