#!/usr/bin/env python
"""Django's management commands, with Interlock's settings."""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "interlock.settings"
    execute_from_command_line(sys.argv)
