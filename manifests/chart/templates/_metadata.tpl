{{/* These take the settings. */}}

{{- define "selector" -}}
app.kubernetes.io/name: machine-approver
app.kubernetes.io/instance: {{ .name | quote }}
{{- end }}

{{/* It ends in the labels, so that more can follow. */}}
{{- define "metadata" -}}
name: {{ .name | quote }}
namespace: {{ .namespace | quote }}
labels:
  {{- include "selector" . | nindent 2 }}
{{- end }}
