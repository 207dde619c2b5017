"""Approves the requests of one cluster. Start reading at `engine.py`."""
