{{- $s := include "settings" . | fromYaml }}
{{- if $s.prometheusRule.enabled -}}
{{- /* Each file in alerts/ is a list of rules. SELECTOR keeps them to this release's metrics. */}}
{{- $selector := printf "namespace=%q,job=%q" $s.namespace $s.name }}
{{- $runbooks := trimSuffix "/" $s.prometheusRule.runbookBase -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "metadata" $s | nindent 2 }}
    {{- with $s.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: machine-approver
      rules:
        {{- range $path, $_ := .Files.Glob "alerts/*.yaml" }}
        {{- $.Files.Get $path | replace "SELECTOR" $selector | replace "RUNBOOK_BASE" $runbooks | trim | nindent 8 }}
        {{- end }}
{{- end }}
