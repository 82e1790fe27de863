"""Stages, rounds and packets: what runs a method, wherever its clients are."""
