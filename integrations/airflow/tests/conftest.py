"""The tests need `transship` on the PATH. Run them with `scripts/test airflow`."""

import os
import tempfile

# Airflow reads these when it is first imported.
_HOME = tempfile.TemporaryDirectory()
os.environ |= {"AIRFLOW_HOME": _HOME.name, "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
