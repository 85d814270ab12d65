"""What the receiver holds: first contact, restores, rebuilds and audits."""
