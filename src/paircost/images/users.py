"""Whether an image's files and commands can keep their own users on this machine."""

import os
import re
import sys
from functools import cache
from pathlib import Path

_CAP_SYS_ADMIN = 21


@cache
def has_other_users() -> bool:
    """Return whether an image's users and owners can be kept apart. That takes root, with all of its privileges."""
    if sys.platform != "linux" or os.geteuid():
        return False
    capabilities = re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0]
    in_user_namespace = Path("/proc/self/uid_map").read_text().split()[2:3] == ["1"]
    return bool(int(capabilities, 16) >> _CAP_SYS_ADMIN & 1) and not in_user_namespace
