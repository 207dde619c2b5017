{{- $s := include "settings" . | fromYaml }}
{{- if not $s.staticPod -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "metadata" $s | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "selector" $s | nindent 6 }}
    # A budget that selects a static pod cannot count its replicas, and then allows no eviction.
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: NotIn, values: [static-pod]}
{{- end }}
