"""A real Kubernetes control plane on loopback, with simulated Machines and kubelets.

It imports nothing from the rest of the package, so it cannot share the approver's bugs. It runs the
approver as a subprocess, so another approver can be tested in the same way.
"""
