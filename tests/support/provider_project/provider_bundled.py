"""The bundled agents on a second provider."""

import os
import runpy
from unittest import mock

# A bundled agent reads the variable as it is imported, so a second provider takes a second copy.
with mock.patch.dict(os.environ, INTERLOCK_MODEL="anthropic:local-1"):
    anthropic_support = runpy.run_module("interlock_agents.support")["graph"]
    anthropic_operations = runpy.run_module("interlock_agents.operations")["graph"]
