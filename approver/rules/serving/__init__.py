"""The rules for serving certificates."""
