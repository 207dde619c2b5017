{{- $s := include "settings" . | fromYaml }}
{{- if $s.serviceMonitor.enabled -}}
{{- $endpoint := dict "port" "metrics" "scheme" (ternary "http" "https" (empty $s.metrics.tlsSecret)) }}
{{- /* OpenShift's Prometheus has the service CA, and a token that may read /metrics in its cluster. */}}
{{- if and $s.clusterMonitoring $s.metrics.tlsSecret (not $s.workloadCluster.remote) }}
  {{- $given := $s.serviceMonitor.endpoint }}
  {{- if not $given.tlsConfig }}
    {{- $ca := "/etc/prometheus/configmaps/serving-certs-ca-bundle/service-ca.crt" }}
    {{- $_ := set $endpoint "tlsConfig" (dict "caFile" $ca "serverName" (printf "%s.%s.svc" $s.name $s.namespace)) }}
  {{- end }}
  {{- if not (or $given.authorization $given.bearerTokenSecret) }}
    {{- $_ := set $endpoint "bearerTokenFile" "/var/run/secrets/kubernetes.io/serviceaccount/token" }}
  {{- end }}
{{- end -}}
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
