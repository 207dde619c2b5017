"""The controller process: signals, leader election, the HTTP server, and its engine."""
