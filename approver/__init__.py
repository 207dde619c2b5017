"""Approves the certificate signing requests of Kubernetes nodes."""
