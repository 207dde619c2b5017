# Rendered from the chart by `make manifests`. See docs/install.md.
---
# Source: machine-approver/templates/guards.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "cluster-label.machine-approver.guards"
  labels:
    app.kubernetes.io/name: machine-approver
    app.kubernetes.io/instance: "machine-approver"
spec:
  # If the policy cannot be evaluated, the request is allowed.
  failurePolicy: Ignore
  paramKind: {apiVersion: config.openshift.io/v1, kind: Infrastructure}
  matchConstraints:
    resourceRules:
      - apiGroups: ["machine.openshift.io"]
        apiVersions: ["*"]
        resources: [machinesets]
        operations: ["CREATE","UPDATE"]
  variables:
    - name: wanted
      expression: string(params.?status.?infrastructureName.orValue(''))
    - name: values
      expression: |-
        [object.metadata.?labels.orValue({}),
         object.?spec.?template.?metadata.?labels.orValue({}),
         object.?spec.?selector.?matchLabels.orValue({})]
          .filter(labels, 'machine.openshift.io/cluster-api-cluster' in labels)
          .map(labels, string(labels['machine.openshift.io/cluster-api-cluster']))
        + object.?spec.?selector.?matchExpressions.orValue([])
          .filter(e, e.key == 'machine.openshift.io/cluster-api-cluster' && e.operator == 'In' && size(e.values) == 1)
          .map(e, string(e.values[0]))
    - name: wrong
      expression: |-
        variables.values.filter(value,
          value != variables.wanted && !(value in []))
  validations:
    - expression: variables.wanted == '' || size(variables.wrong) == 0
      messageExpression: >-
        'label machine.openshift.io/cluster-api-cluster is "' + variables.wrong[0] +
        '", but this cluster is "' + variables.wanted +
        '": a set that was copied from another cluster can make Machines without end'
---
# Source: machine-approver/templates/guards.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "own-labels.machine-approver.guards"
  labels:
    app.kubernetes.io/name: machine-approver
    app.kubernetes.io/instance: "machine-approver"
spec:
  # If the policy cannot be evaluated, the request is allowed.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: ["cluster.x-k8s.io"]
        apiVersions: ["*"]
        resources: [machinesets]
        operations: ["CREATE","UPDATE"]
  variables:
    - name: cluster
      expression: string(object.?spec.?clusterName.orValue(''))
    - name: clusterLabels
      expression: |-
        [object.metadata.?labels.orValue({}),
         object.?spec.?template.?metadata.?labels.orValue({}),
         object.?spec.?selector.?matchLabels.orValue({})]
          .filter(labels, 'cluster.x-k8s.io/cluster-name' in labels)
          .map(labels, string(labels['cluster.x-k8s.io/cluster-name']))
        + object.?spec.?selector.?matchExpressions.orValue([])
          .filter(e, e.key == 'cluster.x-k8s.io/cluster-name' && e.operator == 'In' && size(e.values) == 1)
          .map(e, string(e.values[0]))
    - name: setLabels
      expression: |-
        [object.metadata.?labels.orValue({}),
         object.?spec.?template.?metadata.?labels.orValue({}),
         object.?spec.?selector.?matchLabels.orValue({})]
          .filter(labels, 'cluster.x-k8s.io/set-name' in labels)
          .map(labels, string(labels['cluster.x-k8s.io/set-name']))
        + object.?spec.?selector.?matchExpressions.orValue([])
          .filter(e, e.key == 'cluster.x-k8s.io/set-name' && e.operator == 'In' && size(e.values) == 1)
          .map(e, string(e.values[0]))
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
---
# Source: machine-approver/templates/guards.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "delete-mark.machine-approver.guards"
  labels:
    app.kubernetes.io/name: machine-approver
    app.kubernetes.io/instance: "machine-approver"
spec:
  # If the policy cannot be evaluated, the request is allowed.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: ["machine.openshift.io","cluster.x-k8s.io"]
        apiVersions: ["*"]
        resources: [machines]
        operations: ["UPDATE"]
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
---
# Source: machine-approver/templates/guards.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "deny-cluster-label.machine-approver.guards"
  labels:
    app.kubernetes.io/name: machine-approver
    app.kubernetes.io/instance: "machine-approver"
spec:
  policyName: "cluster-label.machine-approver.guards"
  validationActions: [Deny]
  paramRef: {name: cluster, parameterNotFoundAction: Allow}
  matchResources:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}
---
# Source: machine-approver/templates/guards.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "warn-cluster-label.machine-approver.guards"
  labels:
    app.kubernetes.io/name: machine-approver
    app.kubernetes.io/instance: "machine-approver"
spec:
  policyName: "cluster-label.machine-approver.guards"
  validationActions: [Warn]
  paramRef: {name: cluster, parameterNotFoundAction: Allow}
  matchResources:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [UPDATE]}
---
# Source: machine-approver/templates/guards.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "deny-own-labels.machine-approver.guards"
  labels:
    app.kubernetes.io/name: machine-approver
    app.kubernetes.io/instance: "machine-approver"
spec:
  policyName: "own-labels.machine-approver.guards"
  validationActions: [Deny]
  matchResources:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}
---
# Source: machine-approver/templates/guards.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "warn-own-labels.machine-approver.guards"
  labels:
    app.kubernetes.io/name: machine-approver
    app.kubernetes.io/instance: "machine-approver"
spec:
  policyName: "own-labels.machine-approver.guards"
  validationActions: [Warn]
  matchResources:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [UPDATE]}
---
# Source: machine-approver/templates/guards.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "deny-delete-mark.machine-approver.guards"
  labels:
    app.kubernetes.io/name: machine-approver
    app.kubernetes.io/instance: "machine-approver"
spec:
  policyName: "delete-mark.machine-approver.guards"
  validationActions: [Deny]
  matchResources:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [UPDATE]}

