"""Who gets a certificate, as pure functions. Start at `decide`; docs/rules.md says it in prose."""
