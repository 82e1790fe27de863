"""Fed-MFSDHBCPSO: its estimator, halves and swarm."""
