"""A node as the cluster shows it, the loop around `decide`, and the one writer."""
