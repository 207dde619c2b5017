"""Host sources: who vouches for a node. One source can serve many engines."""
