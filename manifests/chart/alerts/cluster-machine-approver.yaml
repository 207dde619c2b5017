# The alert of cluster-machine-approver, with the same name and on the same gauges.
- alert: MachineApproverMaxPendingCSRsReached
  expr: mapi_current_pending_csr{SELECTOR} > mapi_max_pending_csr{SELECTOR}
  for: 5m
  labels:
    severity: warning
  annotations:
    runbook_url: RUNBOOK_BASE/alerts.md#machineapprovermaxpendingcsrsreached
    summary: Far more node certificate requests are pending than there are nodes.
    description: >-
      {{ $value }} requests of the last hour are pending, which is over 100 more than the cluster
      has Machines or Nodes. cluster-machine-approver stops approving at that point; this one does not.
      The leader's log gives the reason for each node that waits.
