"""What every layer shares: event columns, the detector seam, seeds, errors, paths."""
