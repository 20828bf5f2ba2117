"""The product's settings, on a private Postgres and Redis that `conftest.py` starts."""

import os
import tempfile

for name in [name for name in os.environ if name.startswith("INTERLOCK_")]:
    del os.environ[name]
os.environ["INTERLOCK_DATA_DIR"] = tempfile.mkdtemp(prefix="interlock-tests-")
os.environ["INTERLOCK_SECRET_KEY"] = os.urandom(32).hex()

from interlock.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
