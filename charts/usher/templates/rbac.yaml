{{- range $part := list "webhook" "controller" }}
{{- $name := print "usher-" $part }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "usher.metadata" (list $ $name) | nindent 2 }}
{{- include "usher.grant" (dict "root" $ "kind" "ClusterRole" "name" $name "rules" (include (print "usher.rules." $part) $)) }}
{{- include "usher.grant" (dict "root" $ "kind" "Role" "name" $name "rules" (include (print "usher.rules." $part ".namespace") $)) }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "usher.metadata" (list . "usher-probe") | nindent 2 }}
{{- include "usher.grant" (dict "root" . "kind" "Role" "name" "usher-probe" "rules" (include "usher.rules.probe.namespace" .)) }}
{{- include "usher.grant" (dict "root" . "kind" "ClusterRole" "name" "usher-probe" "rules" (include "usher.rules.probe" .)) }}
