"""A dual-phase liquid-xenon time projection chamber."""
