"""Makes an inventory from a CSV, from Ansible's inventory, or from a cluster's Nodes."""
