{{/*
A ValidatingAdmissionPolicy and its bindings. Takes a dict: `s`, the settings; `name`; `groups` and
`resource`; `actions`, by operation; `spec`, the template that holds the rest; and `param`, if the
policy reads Infrastructure `cluster`.
*/}}
{{- define "guard" }}
{{- $s := .s }}
{{- /* Releases in different namespaces may share a name, and these objects have no namespace. */}}
{{- $name := printf "%s.%s.%s" .name $s.name $s.namespace }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "selector" $s | nindent 4 }}
spec:
  # If the policy cannot be evaluated, the request is allowed.
  failurePolicy: Ignore
  {{- if .param }}
  paramKind: {apiVersion: config.openshift.io/v1, kind: Infrastructure}
  {{- end }}
  matchConstraints:
    {{- if $s.workloadCluster.remote }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ $s.machines.namespace | default $s.namespace | quote }}
    {{- end }}
    resourceRules:
      - apiGroups: {{ toJson .groups }}
        apiVersions: ["*"]
        resources: [{{ .resource }}]
        operations: {{ keys .actions | sortAlpha | toJson }}
  {{- include .spec $s | trim | nindent 2 }}
{{- range $operation, $action := .actions }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ printf "%s-%s" (lower $action) $name | quote }}
  labels:
    {{- include "selector" $s | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [{{ $action }}]
  {{- if $.param }}
  paramRef: {name: cluster, parameterNotFoundAction: Allow}
  {{- end }}
  matchResources:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [{{ $operation }}]}
{{- end }}
{{- end }}


{{/* CEL: each value that a set gives this label, on itself, in its template or in its selector. */}}
{{- define "guard.values" -}}
[object.metadata.?labels.orValue({}),
 object.?spec.?template.?metadata.?labels.orValue({}),
 object.?spec.?selector.?matchLabels.orValue({})]
  .filter(labels, '{{ . }}' in labels)
  .map(labels, string(labels['{{ . }}']))
+ object.?spec.?selector.?matchExpressions.orValue([])
  .filter(e, e.key == '{{ . }}' && e.operator == 'In' && size(e.values) == 1)
  .map(e, string(e.values[0]))
{{- end }}


{{- define "guard.clusterLabel" }}
variables:
  - name: wanted
    expression: string(params.?status.?infrastructureName.orValue(''))
  - name: values
    expression: |-
      {{- include "guard.values" "machine.openshift.io/cluster-api-cluster" | nindent 6 }}
  - name: wrong
    expression: |-
      variables.values.filter(value,
        value != variables.wanted && !(value in {{ toJson .guards.allowedClusterLabels }}))
validations:
  - expression: variables.wanted == '' || size(variables.wrong) == 0
    messageExpression: >-
      'label machine.openshift.io/cluster-api-cluster is "' + variables.wrong[0] +
      '", but this cluster is "' + variables.wanted +
      '": a set that was copied from another cluster can make Machines without end'
{{- end }}


{{- define "guard.ownLabels" }}
variables:
  - name: cluster
    expression: string(object.?spec.?clusterName.orValue(''))
  - name: clusterLabels
    expression: |-
      {{- include "guard.values" "cluster.x-k8s.io/cluster-name" | nindent 6 }}
  - name: setLabels
    expression: |-
      {{- include "guard.values" "cluster.x-k8s.io/set-name" | nindent 6 }}
  - name: wrongCluster
    expression: variables.clusterLabels.filter(value, value != variables.cluster)
  - name: wrongSet
    expression: variables.setLabels.filter(value, value != object.metadata.name)
validations:
  - expression: variables.cluster == '' || size(variables.wrongCluster) == 0
    messageExpression: >-
      'label cluster.x-k8s.io/cluster-name is "' + variables.wrongCluster[0] +
      '", but spec.clusterName is "' + variables.cluster +
      '": a set that cannot select its own Machines makes them without end'
  # A name that is too long for a label is hashed, which CEL cannot do.
  - expression: size(object.metadata.name) > 63 || size(variables.wrongSet) == 0
    messageExpression: >-
      'label cluster.x-k8s.io/set-name is "' + variables.wrongSet[0] +
      '", but this set is "' + string(object.metadata.name) +
      '": a set that cannot select its own Machines makes them without end'
{{- end }}


{{- define "guard.deleteMark" }}
matchConditions:
  - name: being-deleted
    expression: has(oldObject.metadata.deletionTimestamp)
  - name: no-finalizer-removed
    expression: >-
      oldObject.metadata.?finalizers.orValue([])
        .all(each, each in object.metadata.?finalizers.orValue([]))
variables:
  - name: before
    expression: oldObject.metadata.?annotations.orValue({})
  - name: after
    expression: object.metadata.?annotations.orValue({})
validations:
  # Older autoscalers use other keys with the same ending.
  - expression: >-
      variables.after.all(key, !key.endsWith('delete-machine') ||
        (key in variables.before && variables.before[key] == variables.after[key]))
    message: >-
      this Machine is already being deleted, so its delete mark cannot be added or changed:
      lowering the replicas for it again would remove a healthy Machine
{{- end }}
