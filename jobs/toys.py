"""Toy spectra and the median half-life limit.

ray job submit --working-dir . -- python jobs/toys.py STUDY --out DIR [--evaluation DIR]
"""

import sys

from acnn_ray.cli import main

if __name__ == "__main__":
    main(["sensitivity", *sys.argv[1:]])
