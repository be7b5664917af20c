"""A classifier and its cut.

ray job submit --working-dir . -- python jobs/train.py STUDY EVENTS... --out MODEL
"""

import sys

from acnn_ray.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
