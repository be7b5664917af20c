"""Bolometers and other detectors with one fixed-length pulse an event."""
