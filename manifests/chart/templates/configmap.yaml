{{- $s := include "settings" . | fromYaml -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "metadata" $s | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml $s.config | nindent 4 }}
