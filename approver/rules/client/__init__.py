"""The rules for client certificates: a new node joins, or a known node recovers."""
