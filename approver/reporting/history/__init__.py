"""Records each node's certificates in a custom resource. No verdict rests on it."""
