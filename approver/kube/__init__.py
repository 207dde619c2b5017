"""Talks to an API server: credentials, client, informer and Lease. Knows no CSR."""
