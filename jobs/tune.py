"""A search for training settings.

ray job submit --working-dir . -- python jobs/tune.py STUDY EVENTS... --out DIR
"""

import sys

from acnn_ray.cli import main

if __name__ == "__main__":
    main(["tune", *sys.argv[1:]])
