"""Spectra, the binned likelihood, limits and toys."""
