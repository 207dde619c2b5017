"""A real Kubernetes control plane on loopback, with simulated Machines and kubelets.

The sandbox is an independent witness. It imports nothing from the rest of the package, and runs
the approver as a subprocess, so that any approver fits in the same slot.
"""
