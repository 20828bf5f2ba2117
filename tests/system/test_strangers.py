import subprocess
import sys

import psutil

from interlock.system import linux
from tests.support.console import eventually, kill

_START_A_CHILD = """
import subprocess
input()
child = subprocess.Popen(["sleep", "60"])
print(child.pid, flush=True)
child.wait()
input()
"""


def test_a_descendant_is_never_taken_for_a_stranger():
    strangers = linux.Strangers()
    with subprocess.Popen(
        [sys.executable, "-c", _START_A_CHILD], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as ours:
        try:
            # A stranger that ends while it is being read leaves a doubt, so this may take a turn.
            eventually(lambda: strangers.are_all_but(ours.pid))
            ours.stdin.write(b"\n")
            ours.stdin.flush()
            child = psutil.Process(int(ours.stdout.readline()))
            assert not any(strangers.are_all_but(ours.pid) for _ in range(5))
            kill(child)
            eventually(lambda: strangers.are_all_but(ours.pid))
        finally:
            ours.kill()
