"""The controller leaves its flags in its pod, for the commands that `kubectl exec` runs there.

The pod's ServiceAccount may not read its own Deployment, and a static pod has none.
"""

import json
from contextlib import suppress
from pathlib import Path

from approver.errors import UserError

FILE = Path("/var/run/machine-approver/tmp/flags.json")  # In the chart's emptyDir.


def save_pod_flags(words: list[str]) -> None:
    with suppress(OSError):  # Outside the chart's pods, the folder does not exist.
        FILE.write_text(json.dumps(words))


def load_pod_flags() -> list[str] | None:
    """None outside the chart's pods."""
    try:
        return [str(word) for word in json.loads(FILE.read_bytes())]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"The controller's flags cannot be read from {FILE}: {error}") from None
