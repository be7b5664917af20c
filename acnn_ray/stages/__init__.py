"""The Python API: one function a stage."""
