"""Looking: from a snapshot of the host to a batch, by rights, scope, content and rules."""
