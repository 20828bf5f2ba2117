"""Finds Chromium for the browser tests. Run as a program, it installs one if there is none."""

import os
import shutil
import subprocess
import sys

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


# Chromium without its windows and tabs, which take half of a test's processor time.
SHELL = "chromium-headless-shell"


def on_machine():
    """None means Playwright's own build."""
    names = (os.environ.get("CHROMIUM") or SHELL, "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


def install():
    if os.geteuid() == 0 and shutil.which("apt-get") and os.path.exists("/etc/debian_version"):
        # Playwright's build would need system libraries, which this package brings along.
        for words in (["update"], ["install", "--yes", "--no-install-recommends", SHELL]):
            subprocess.run(["apt-get", "-qq", *words], stdout=subprocess.DEVNULL)
    command = [sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"]
    if not on_machine() and subprocess.run(command).returncode:
        sys.exit("Install Chromium, or name its program in the CHROMIUM variable.")


if __name__ == "__main__" and not on_machine():
    install()
