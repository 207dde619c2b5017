"""The long-running controller: wiring, what wakes what, reporting and the HTTP server."""
