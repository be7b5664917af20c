"""Simulated events.

ray job submit --working-dir . -- python jobs/simulate.py STUDY --out EVENTS
"""

import sys

from acnn_ray.cli import main

if __name__ == "__main__":
    main(["simulate", *sys.argv[1:]])
