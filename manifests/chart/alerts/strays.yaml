- alert: MachineApproverStrayMachines
  expr: >-
    max by (namespace, job, api_group, machine_namespace, machine_set)
    (machine_approver_stray_machines{SELECTOR}) > 0
  for: 2m
  labels:
    severity: warning
  annotations:
    runbook_url: RUNBOOK_BASE/machine-guards.md#machineapproverstraymachines
    summary: A MachineSet cannot find its own Machines, and may be making more without end.
    description: >-
      MachineSet {{ $labels.machine_namespace }}/{{ $labels.machine_set }} controls {{ $value }}
      Machines that its selector misses. `machine-approver doctor` lists them, with the commands
      that stop the set and clean up.
