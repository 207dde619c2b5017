{{- $s := include "settings" . | fromYaml }}
{{- $served := .Capabilities.APIVersions }}
{{- if $served.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
  {{- if $s.guards.machineSetLabels }}
    {{- $labels := dict "s" $s "release" .Release "actions" (dict "CREATE" "Deny" "UPDATE" "Warn") }}
    {{- if and ($served.Has "config.openshift.io/v1/Infrastructure") (not $s.fleet) }}
      {{- include "guard" (merge (dict "name" "cluster-label" "groups" (list "machine.openshift.io") "resources" (list "machinesets") "spec" "guard.clusterLabel" "param" true) $labels) }}
    {{- end }}
    {{- include "guard" (merge (dict "name" "own-labels" "groups" (list "cluster.x-k8s.io") "resources" (list "machinesets" "machinedeployments") "spec" "guard.ownLabels") $labels) }}
  {{- end }}
  {{- if $s.guards.deleteMark }}
    {{- include "guard" (dict "s" $s "release" .Release "name" "delete-mark" "groups" (list "machine.openshift.io" "cluster.x-k8s.io") "resources" (list "machines") "actions" (dict "UPDATE" "Deny") "spec" "guard.deleteMark") }}
  {{- end }}
{{- end }}
