"""Runs a module of Interlock in a project's Python: `python enter.py OVERLAY MODULE ARGS...`.

PYTHONPATH would put the overlay before the project's packages, and pass it on to every command that
a tool runs.
"""

import os
import runpy
import sys

# The overlay's two folders. The first holds only Interlock's own code, which wins over an older
# Interlock in the project's environment. The last holds the libraries that the project lacks.
FIRST, LAST = "first", "last"

if __name__ == "__main__":
    overlay, module = sys.argv.pop(1), sys.argv.pop(1)
    sys.path.insert(0, os.path.join(overlay, FIRST))
    sys.path.append(os.path.join(overlay, LAST))
    runpy.run_module(module, run_name="__main__", alter_sys=True)
