"""What commands and pages call: enabling, configuring, reports and monitoring."""
