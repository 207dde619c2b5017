{{- $s := include "settings" . | fromYaml }}
{{- if not $s.staticPod -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "metadata" $s | nindent 2 }}
spec:
  # A budget that keeps a replica blocks the drain of the last node that can run one.
  maxUnavailable: {{ $s.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "selector" $s | nindent 6 }}
    # A budget that selects a static pod cannot count its replicas, and then allows no eviction.
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: NotIn, values: [static-pod]}
{{- end }}
