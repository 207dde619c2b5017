"""Approves the certificate signing requests of Kubernetes nodes."""

__version__ = "0.1.0"
