{{- $s := include "settings" . | fromYaml -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "metadata" $s | nindent 2 }}

{{- if $s.workloadCluster.remote }}
  {{- include "grant" (list $s "" ($s.machines.namespace | default $s.namespace) "rights.machines") }}
{{- else }}
  {{- include "grant" (list $s "" "" "rights.cluster") }}
  {{- include "grant" (list $s "" $s.namespace "rights.namespace") }}
{{- end }}
{{- if and $s.openshift $s.hostNetwork }}
  {{- include "grant" (list $s "-host-network" $s.namespace "rights.hostNetwork") }}
{{- end }}
