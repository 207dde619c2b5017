{{- $s := include "settings" . | fromYaml }}
{{- if $s.prometheusRule.enabled -}}
{{- /* Each file in alerts/ is a list of rules, in which these words are replaced. */}}
{{- $words := dict
  "SELECTOR" (printf "namespace=%q,job=%q" $s.namespace $s.name)
  "RUNBOOK_BASE" (trimSuffix "/" $s.prometheusRule.runbookBase)
  "CACHES" "certificatesigningrequests|nodes|machines[.].*|configmaps/.*"
  "PER_CLUSTER" "namespace, job"
  "WHICH_CLUSTER " ""
  " CLUSTER_FLAG" "" }}
{{- $files := .Files.Glob "alerts/*.yaml" }}
{{- if $s.fleet }}
  {{- $cluster := "{{ $labels.workload_cluster }}" }}
  {{- $words = mergeOverwrite $words (dict
    "CACHES" "clusters[.].*|machines[.].*|configmaps/.*"
    "PER_CLUSTER" "namespace, job, workload_cluster"
    "WHICH_CLUSTER " (printf "This is about Cluster %s. " $cluster)
    " CLUSTER_FLAG" (printf " --cluster %s -n %s" $cluster $s.namespace)
    "RELEASE_FLAGS" (printf "-n %s --lease %s" $s.namespace $s.lease)) }}
  {{- /* A fleet does not export the gauges of cluster-machine-approver. */}}
  {{- $files = .Files.Glob "alerts/{certificates,controller,nodes,strays,fleet/*}.yaml" }}
{{- end -}}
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
        {{- range $path, $_ := $files }}
        {{- $rules := $.Files.Get $path }}
        {{- range $word, $meaning := $words }}
        {{- $rules = replace $word $meaning $rules }}
        {{- end }}
        {{- trim $rules | nindent 8 }}
        {{- end }}
{{- end }}
