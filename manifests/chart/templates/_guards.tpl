{{/*
A ValidatingAdmissionPolicy and its bindings. Takes a dict: `s`, the settings; `release`, Helm's;
`name`; `groups` and `resources`; `actions`, by operation; `spec`, the template that holds the rest;
and `param`, if the policy reads Infrastructure `cluster`.
*/}}
{{- define "guard" }}
{{- $s := .s }}
{{- if not $s.fleet }}
  {{- /* Releases in different namespaces may share a name, and these objects have no namespace. */}}
  {{- $name := printf "%s.%s.%s" .name $s.name $s.namespace }}
  {{- $only := ternary ($s.machines.namespace | default $s.namespace) "" $s.workloadCluster.remote }}
  {{- include "guard.objects" (merge (dict "fullName" $name "namespace" $only) .) }}
{{- else }}
  {{- /* A fleet's policies are named after what they cover, and belong to the first release. */}}
  {{- $everywhere := print .name ".fleet.machine-approver" }}
  {{- $name := list $everywhere $s.machines.namespace | compact | join "." }}
  {{- $isCovered := false }}
  {{- range list $everywhere $name | uniq }}
    {{- with lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" . }}
      {{- $owner := dig "metadata" "annotations" dict . }}
      {{- if or (ne (get $owner "meta.helm.sh/release-name") $.release.Name) (ne (get $owner "meta.helm.sh/release-namespace") $.release.Namespace) }}
        {{- $isCovered = true }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if not $isCovered }}
    {{- include "guard.objects" (merge (dict "fullName" $name "namespace" $s.machines.namespace) .) }}
  {{- end }}
{{- end }}
{{- end }}


{{/* Takes that dict, with `fullName` and, if the policy covers only one, `namespace`. */}}
{{- define "guard.objects" }}
{{- $s := .s }}
{{- $name := .fullName }}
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
    {{- with .namespace }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote . }}
    {{- end }}
    resourceRules:
      - apiGroups: {{ toJson .groups }}
        apiVersions: ["*"]
        resources: {{ toJson .resources }}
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


{{/*
CEL: the selector's requirements that a label fails, as text. Takes a list: the label's key, and an
expression for its value.
*/}}
{{- define "guard.unmet" -}}
{{- $key := index . 0 }}
{{- $value := index . 1 -}}
[object.?spec.?selector.?matchLabels.orValue({})]
  .filter(labels, '{{ $key }}' in labels)
  .map(labels, string(labels['{{ $key }}']))
  .filter(value, value != {{ $value }})
  .map(value, '{{ $key }}=' + value)
+ object.?spec.?selector.?matchExpressions.orValue([])
  .filter(e, e.key == '{{ $key }}' && (
    e.operator == 'In' ? !({{ $value }} in e.values) :
    e.operator == 'NotIn' ? {{ $value }} in e.values :
    e.operator == 'DoesNotExist'))
  .map(e, '{{ $key }} ' + string(e.operator) +
    e.?values.orValue([]).map(value, ' ' + string(value)).join())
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
      '". A MachineSet that was copied from another cluster labels its Machines as that ' +
      'cluster\'s. Since OpenShift 4.6 it no longer creates Machines without end. Correct the ' +
      'label, or add its value to guards.allowedClusterLabels in the machine-approver chart'
{{- end }}


{{/* Cluster API overwrites three labels on every Machine, whatever the template says. */}}
{{- define "guard.ownLabels" }}
matchConditions:
  # A MachineDeployment that cannot create its next MachineSet does not scale its old ones down.
  - name: not-for-a-deployment-that-scales-to-zero
    expression: >-
      !(object.kind == 'MachineSet' && object.?spec.?replicas.orValue(1) == 0 &&
      object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'MachineDeployment') &&
      object.metadata.?annotations[?'machinedeployment.clusters.x-k8s.io/desired-replicas']
      .orValue('') == '0')
variables:
  - name: isSet
    expression: object.kind == 'MachineSet'
  - name: cluster
    expression: string(object.?spec.?clusterName.orValue(''))
  - name: deployment
    expression: >-
      string(variables.isSet
      ? object.metadata.?labels[?'cluster.x-k8s.io/deployment-name'].orValue('')
      : object.metadata.name)
  # The names of a MachineDeployment's sets are random. No selector can list "*".
  - name: set
    expression: "variables.isSet ? string(object.metadata.name) : '*'"
  - name: clusterLabels
    expression: |-
      {{- include "guard.values" "cluster.x-k8s.io/cluster-name" | nindent 6 }}
  - name: wrongCluster
    expression: variables.clusterLabels.filter(value, value != variables.cluster)
  {{- range $label := list "cluster" "deployment" "set" }}
  - name: {{ $label }}Unmet
    expression: |-
      {{- include "guard.unmet" (list (printf "cluster.x-k8s.io/%s-name" $label) (printf "variables.%s" $label)) | nindent 6 }}
  {{- end }}
  - name: consequence
    expression: >-
      ', so this ' + string(object.kind) + ' would create Machines without end. Cluster API has ' +
      'not fixed this as of 1.13. Correct spec.selector and spec.template.metadata.labels'
validations:
  - expression: variables.cluster == '' || size(variables.clusterUnmet) == 0
    messageExpression: >-
      'the selector requires ' + variables.clusterUnmet[0] +
      ', but Cluster API sets that label to "' + variables.cluster + '"' + variables.consequence
  - expression: variables.deployment == '' || size(variables.deploymentUnmet) == 0
    messageExpression: >-
      'the selector requires ' + variables.deploymentUnmet[0] +
      ', but Cluster API sets that label to "' + variables.deployment + '"' + variables.consequence
  # A name that is too long for a label is hashed, which CEL cannot do.
  - expression: size(variables.set) > 63 || size(variables.setUnmet) == 0
    messageExpression: >-
      'the selector requires ' + variables.setUnmet[0] + ', but Cluster API sets that label to ' +
      (variables.isSet ? '"' + variables.set + '"' : 'the name of each new MachineSet') +
      variables.consequence
  - expression: variables.cluster == '' || size(variables.wrongCluster) == 0
    messageExpression: >-
      'label cluster.x-k8s.io/cluster-name is "' + variables.wrongCluster[0] +
      '", but spec.clusterName is "' + variables.cluster + '". Make them the same'
{{- end }}


{{- define "guard.deleteMark" }}
matchConditions:
  - name: being-deleted-or-without-a-node
    expression: has(oldObject.metadata.deletionTimestamp) || !oldObject.?status.?nodeRef.hasValue()
  - name: no-finalizer-removed
    expression: >-
      oldObject.metadata.?finalizers.orValue([])
        .all(each, each in object.metadata.?finalizers.orValue([]))
variables:
  - name: deleting
    expression: has(oldObject.metadata.deletionTimestamp)
  - name: before
    expression: oldObject.metadata.?annotations.orValue({})
  - name: after
    expression: object.metadata.?annotations.orValue({})
  # Older autoscalers use other keys with the same ending.
  - name: written
    expression: >-
      variables.after.filter(key, key.endsWith('delete-machine') &&
        !(key in variables.before && variables.before[key] == variables.after[key]))
  # The autoscaler's mark is the current time, as Go prints it.
  - name: time
    expression: "'^[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:'"
  # Only the autoscaler and `retire` lower the replicas whenever they mark a Machine.
  - name: repeated
    expression: >-
      variables.written.filter(key,
        key in variables.before && variables.after[key].matches(variables.time) &&
        (variables.before[key].matches(variables.time) ||
        variables.before[key].startsWith('machine-approver retire ')))
validations:
  - expression: "!variables.deleting || size(variables.written) == 0"
    message: >-
      this Machine is already being deleted, so its delete mark cannot be added or changed:
      lowering the replicas for it again would remove a healthy Machine. Since 1.18,
      cluster-autoscaler tries this only while its cache is behind
  - expression: variables.deleting || size(variables.repeated) == 0
    messageExpression: >-
      'this Machine has no Node and is already marked for deletion: lowering the replicas for it ' +
      'again would remove a healthy Machine. cluster-autoscaler has this fault up to at least ' +
      '1.36.1. If the replicas were never lowered for this Machine, remove its annotation ' +
      string(variables.repeated[0])
{{- end }}
