{{/* Where the Deployment's pods go, and which taints they tolerate. Takes the settings. */}}
{{- define "placement" -}}
{{- /* Hosts of an OpenShift cluster that was installed long ago may have only the second. */}}
{{- $roles := list "node-role.kubernetes.io/control-plane" "node-role.kubernetes.io/master" -}}
nodeSelector:
  {{- merge .nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
affinity:
  nodeAffinity:
    {{- if eq .controlPlaneHosts "required" }}
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        {{- range $roles }}
        - matchExpressions:
            - {key: {{ . }}, operator: Exists}
        {{- end }}
    {{- else }}
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions:
            - {key: {{ first $roles }}, operator: Exists}
    {{- end }}
  # Only preferred, so that a single node runs both.
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "selector" . | nindent 14 }}
tolerations:
  {{- range $roles }}
  - {key: {{ . }}, operator: Exists, effect: NoSchedule}
  {{- end }}
  - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
  # A pod stays on an unreachable node, but no new one is scheduled there.
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute}
  {{- if .hostNetwork }}
  - {key: node.kubernetes.io/not-ready, operator: Exists}
  - {key: node.kubernetes.io/network-unavailable, operator: Exists}
  {{- else }}
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}
  {{- end }}
  # On a single node, the budget lets the second replica go only once the first is back.
  - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
  {{- with .extraTolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
