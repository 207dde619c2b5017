{{/*
Who has installed the CRD, if that is not this release. Takes Helm's release.
Helm refuses to install an object that exists, unless it has the marks that are checked here.
*/}}
{{- define "history.otherOwner" }}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "nodecertificatehistories.machine-approver.internal" }}
  {{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" . }}
  {{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" . }}
  {{- if not (and $name (eq (dig "metadata" "labels" "app.kubernetes.io/managed-by" "" .) "Helm")) }}
    {{- print "another tool" }}
  {{- else if or (ne $name $.Name) (ne $namespace $.Namespace) }}
    {{- printf "the release %s/%s" $namespace $name }}
  {{- end }}
{{- end }}
{{- end }}


{{/* Releases share the CRD, so no label names one of them. */}}
{{- define "history.crdMetadata" }}
metadata:
  labels:
    app.kubernetes.io/name: machine-approver
  annotations:
    # Deleting the CRD would delete the histories of every release.
    helm.sh/resource-policy: keep
{{- end }}
