# A config for a first dry run on any cluster. It is the same as the `kubernetes` preset's.
nodeRecovery:
  mode: guarded
# Without this key, every node that has no Machine is held as NoMachine.
servingPolicy: {}
