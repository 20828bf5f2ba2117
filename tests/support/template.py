"""Fills the data folder in INTERLOCK_DATA_DIR with tables and people.

Their tokens go to the file that the only argument names.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support import stores
from tests.support.console import add_people

if __name__ == "__main__":
    with stores.running():
        migrate = [sys.executable, "-Pm", "interlock", "migrate", "--first-admin"]
        subprocess.run(migrate, check=True, stdout=subprocess.DEVNULL)
        Path(sys.argv[1]).write_text(json.dumps(add_people(os.environ)))
