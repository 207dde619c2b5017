{{- /* It is a template because Helm never upgrades what is in a chart's folder crds/. */}}
{{- $s := include "settings" . | fromYaml }}
{{- if and $s.history.installCRD (not (include "history.otherOwner" .Release)) }}
{{- .Files.Get "crd/nodecertificatehistories.yaml" | replace "\nmetadata:" (include "history.crdMetadata" .) | trim }}
{{- end }}
