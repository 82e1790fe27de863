"""Scoring held-out rows where they are, through sums."""
