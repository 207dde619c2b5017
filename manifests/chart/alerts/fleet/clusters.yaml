# Each rule looks back 5 minutes and drops `state`, so that an alert outlasts a restart and a change
# of state. A new Cluster has no kubeconfig and then no API server while it is provisioned, so it
# counts only once it has answered, has another kind of fault, or is 30 minutes old.
- alert: MachineApproverClusterNotServed
  expr: |
    max by (PER_CLUSTER) (max_over_time(machine_approver_cluster_state{
      SELECTOR,state=~"Failed|OverLimit|KubeconfigRefused|Unreachable|NoKubeconfig"}[5m])
      or machine_approver_cluster_state{SELECTOR,state="Starting"})
    and on (PER_CLUSTER) (
      max_over_time(machine_approver_cluster_state{
        SELECTOR,state!~"Starting|NoKubeconfig|Unreachable"}[35m])
      or max_over_time(machine_approver_cluster_state{SELECTOR}[15m] offset 30m))
  for: 15m
  labels:
    severity: warning
  annotations:
    runbook_url: RUNBOOK_BASE/alerts.md#machineapproverclusternotserved
    summary: machine-approver cannot reach a workload cluster, or cannot serve it.
    description: >-
      A replica cannot approve node certificates in Cluster {{ $labels.workload_cluster }}. For the
      cluster's state and the next step, run: machine-approver status --fleet RELEASE_FLAGS

- alert: MachineApproverClusterPausedTooLong
  expr: |
    max by (PER_CLUSTER) (max_over_time(machine_approver_cluster_state{
      SELECTOR,state=~"Paused|ClusterPaused"}[5m]))
  for: 1h
  labels:
    severity: warning
  annotations:
    runbook_url: RUNBOOK_BASE/alerts.md#machineapproverclusterpausedtoolong
    summary: A workload cluster has been paused for an hour.
    description: >-
      Nothing is approved in Cluster {{ $labels.workload_cluster }}. To see which pause it has, run:
      machine-approver status --fleet RELEASE_FLAGS
