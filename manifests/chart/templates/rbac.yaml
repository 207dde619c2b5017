{{- $s := include "settings" . | fromYaml }}
{{- if not $s.staticPod -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "metadata" $s | nindent 2 }}

{{- if $s.workloadCluster.remote }}
  {{- include "grant" (list $s "" ($s.machines.namespace | default $s.namespace) "rights.machines") }}
{{- else }}
  {{- include "grant" (list $s "" "" "rights.cluster") }}
  {{- include "grant" (list $s "" $s.namespace "rights.namespace") }}
  {{- include "grant" (list $s "" "kube-node-lease" "rights.nodeLeases") }}
  {{- include "grant" (list $s "-events-and-service" "default" "rights.default") }}
{{- end }}
{{- if and $s.openshift $s.hostNetwork }}
  {{- include "grant" (list $s "-host-network" $s.namespace "rights.hostNetwork") }}
{{- end }}
{{- if and $s.clusterMonitoring $s.serviceMonitor.enabled }}
  {{- $prometheus := dict "name" "prometheus-k8s" "namespace" "openshift-monitoring" }}
  {{- include "grant" (list $s "-prometheus" $s.namespace "rights.discovery" $prometheus) }}
{{- end }}
{{- end }}
