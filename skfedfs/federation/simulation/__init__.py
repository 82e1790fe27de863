"""Runs whose clients all live on this machine."""
