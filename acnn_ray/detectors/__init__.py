"""The detectors behind `core.detector.Detector`."""
