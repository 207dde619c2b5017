{{- $s := include "settings" . | fromYaml }}
{{- $create := $s.createNamespace }}
{{- /* A trial beside another release uses that one's namespace, and leaves it when uninstalled. */}}
{{- if and $create $s.dryRun }}
  {{- $annotations := lookup "v1" "Namespace" "" $s.namespace | dig "metadata" "annotations" dict }}
  {{- $create = has (get $annotations "meta.helm.sh/release-name") (list "" .Release.Name) }}
{{- end }}
{{- if $create -}}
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
    {{- if $s.clusterMonitoring }}
    openshift.io/cluster-monitoring: "true"
    {{- end }}
  {{- if $s.openshift }}
    security.openshift.io/scc.podSecurityLabelSync: "false"
  annotations:
    # A cluster-wide default selector would keep the pods off the control plane.
    openshift.io/node-selector: ""
  {{- end }}
{{- end }}
