"""Third-party programs run where they can reach nothing but loopback."""

import os
import socket
import sys


def go_offline():
    """Starts this program again in a network namespace of its own, unless it is in one already."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        as_root = [] if os.getuid() == 0 else ["--map-root-user"]
        unshare = ["unshare", "--net", *as_root, "sh", "-c", 'ip link set lo up && exec "$@"', "offline"]
        os.execvp(unshare[0], [*unshare, sys.executable, *sys.orig_argv[1:]])
