"""The entry point for `python -m tui`, which is equivalent to `qscope`."""

import os
import sys

# `python -m` puts the working directory first on sys.path, where a user's agent.py or envs/ would
# shadow qscope's.
_PROJECT_ROOT = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
if sys.path and os.path.realpath(sys.path[0]) == os.path.realpath(os.getcwd()) != _PROJECT_ROOT:
    del sys.path[0]

from tui.cli import main  # noqa: E402

main()
