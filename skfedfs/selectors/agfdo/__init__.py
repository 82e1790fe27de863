"""Fed-AGFDO: its estimator, halves and frequency-domain search."""
