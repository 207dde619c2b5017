# The controller itself. These fire even while no node is asking.
- alert: MachineApproverNoLeader
  expr: |
    max by (namespace, job) (machine_approver_leader{SELECTOR} + machine_approver_dry_run{SELECTOR}) == 0
    or absent(machine_approver_leader{SELECTOR})
  for: 5m # A leader that dies is replaced in under 3.
  labels:
    severity: critical
  annotations:
    runbook_url: RUNBOOK_BASE/alerts.md#machineapprovernoleader
    summary: No replica of machine-approver leads, or none can be scraped.
    description: Without a leader no node can join, and no serving certificate is renewed.

- alert: MachineApproverWatchStale
  expr: |
    min by (namespace, job, resource) (machine_approver_watch_fresh{
      SELECTOR,resource=~"certificatesigningrequests|nodes|machines[.].*|configmaps/.*"}) == 0
  for: 5m
  labels:
    severity: warning
  annotations:
    runbook_url: RUNBOOK_BASE/alerts.md#machineapproverwatchstale
    summary: A replica of machine-approver cannot see what it decides on.
    description: >-
      Its cache of {{ $labels.resource }} cannot be proven current. While it leads, whatever
      rests on that waits.

- alert: MachineApproverAuditLogBlocked
  expr: max by (namespace, job) (machine_approver_audit_log_blocked{SELECTOR}) == 1
  for: 5m
  labels:
    severity: warning
  annotations:
    runbook_url: RUNBOOK_BASE/alerts.md#machineapproverauditlogblocked
    summary: A replica of machine-approver cannot write its log.
    description: While it leads, nothing is approved, because no approval could be recorded.

- alert: MachineApproverConfigRejected
  expr: max by (namespace, job) (machine_approver_config_rejected{SELECTOR}) == 1
  for: 5m
  labels:
    severity: warning
  annotations:
    runbook_url: RUNBOOK_BASE/alerts.md#machineapproverconfigrejected
    summary: The config file of machine-approver was rejected.
    description: The last good one is still in use, but a replica that restarts will not come up.

- alert: MachineApproverPausedTooLong
  expr: max by (namespace, job) (max_over_time(machine_approver_paused{SELECTOR}[5m])) == 1
  for: 1h
  labels:
    severity: warning
  annotations:
    runbook_url: RUNBOOK_BASE/alerts.md#machineapproverpausedtoolong
    summary: machine-approver has been paused for an hour.
    description: Nothing is approved until ConfigMap machine-approver-pause is deleted.

- alert: MachineApproverCannotDecide
  expr: sum by (namespace, job) (increase(machine_approver_decision_faults_total{SELECTOR}[15m])) > 0
  labels:
    severity: warning
  annotations:
    runbook_url: RUNBOOK_BASE/alerts.md#machineapprovercannotdecide
    summary: machine-approver has met a fault of its own.
    description: >-
      A node gets no verdict, and may be missing from the other alerts. The leader's log names it
      in a line that says "cannot decide".
