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
{{- end }}
