"""Forward selection on sums: its estimator, halves, private route and mathematics."""
