"""Adaptive Federated Clustering: its estimator, halves, private route and network."""
