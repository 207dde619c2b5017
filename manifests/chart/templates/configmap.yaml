{{- $s := include "settings" . | fromYaml }}
{{- if not $s.staticPod -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "metadata" $s | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml $s.config | nindent 4 }}
{{- end }}
