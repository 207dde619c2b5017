{{- $s := include "settings" . | fromYaml }}
{{- if and $s.metrics.enabled (not $s.staticPod) -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "metadata" $s | nindent 2 }}
  {{- with $s.metrics.serviceAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # Metrics matter most when a pod is not ready.
  selector:
    {{- include "selector" $s | nindent 4 }}
  ports:
    - name: metrics
      port: {{ $s.metrics.port }}
      targetPort: metrics
{{- end }}
