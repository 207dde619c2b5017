"""Reports what an engine does: the log, metrics, Events and the ClusterOperator."""
