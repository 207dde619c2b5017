"""The benchmark: our approver, its peers and the API server's own limit, on the sandbox."""
