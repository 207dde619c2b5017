"""Reads kubeconfigs as kubectl does. `source.py` is the entry point."""
