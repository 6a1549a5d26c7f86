{{- with .Values.certificates }}
{{- if eq .source "SelfManaged" }}
# The controller fills it. Rendering no key keeps the output the same every time, and an upgrade from replacing the CA.
apiVersion: v1
kind: Secret
metadata: {{- include "usher.metadata" (list $ "usher-tls") | nindent 2 }}
type: Opaque
{{- else if eq .source "CertManager" }}
{{- if not .certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "usher.metadata" (list $ "usher-selfsigned") | nindent 2 }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "usher.metadata" (list $ "usher-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: usher-ca
  secretName: usher-ca
  duration: {{ .caLifetime }}
  # With the same key, what the old CA certificate signed stays trusted through a renewal.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: usher-selfsigned, kind: Issuer, group: cert-manager.io}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "usher.metadata" (list $ "usher-ca") | nindent 2 }}
spec: {ca: {secretName: usher-ca}}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "usher.metadata" (list $ "usher-webhook") | nindent 2 }}
spec:
  dnsNames: [usher-webhook.{{ $.Release.Namespace }}.svc]
  secretName: {{ include "usher.tlsSecret" $ }}
  duration: {{ .lifetime }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .certManager.issuerRef | default (dict "name" "usher-ca" "kind" "Issuer" "group" "cert-manager.io") | toJson }}
{{- end }}
{{- end }}
