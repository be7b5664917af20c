"""Figures of merit from scores."""
