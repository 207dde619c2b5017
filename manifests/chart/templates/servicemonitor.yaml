{{- $s := include "settings" . | fromYaml }}
{{- if $s.serviceMonitor.enabled -}}
{{- $endpoint := dict "port" "metrics" "scheme" (ternary "http" "https" (empty $s.metrics.tlsSecret)) -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "metadata" $s | nindent 2 }}
    {{- with $s.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "selector" $s | nindent 6 }}
  endpoints:
    {{- merge $s.serviceMonitor.endpoint $endpoint | list | toYaml | nindent 4 }}
{{- end }}
