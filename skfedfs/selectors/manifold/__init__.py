"""What the two published selectors share: the manifold objective, and their private route."""
