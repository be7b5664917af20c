"""The whole study.

ray job submit --working-dir . -- python jobs/run.py STUDY --out DIR
"""

import sys

from acnn_ray.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
