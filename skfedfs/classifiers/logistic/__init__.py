"""Logistic regression on sums: its estimator, halves, private route and mathematics."""
