{{- $s := include "settings" . | fromYaml }}
{{- if $s.createNamespace -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $s.namespace | quote }}
  labels:
    {{- include "selector" $s | nindent 4 }}
    {{- if $s.hostNetwork }}
    # No lower level allows hostNetwork. The pod is `restricted` in every other way.
    {{- end }}
    {{- range list "enforce" "audit" "warn" }}
    pod-security.kubernetes.io/{{ . }}: {{ ternary "privileged" "restricted" $s.hostNetwork }}
    {{- end }}
  {{- if $s.openshift }}
    security.openshift.io/scc.podSecurityLabelSync: "false"
  annotations:
    # A cluster-wide default selector would keep the pods off the control plane.
    openshift.io/node-selector: ""
  {{- end }}
{{- end }}
