"""On import: refuse every host but this machine, and note it in the file that HOSTS_ASKED names."""

import os
import sys
from pathlib import Path


def refuse_other_hosts(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto", "socket.bind") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        with Path(os.environ["HOSTS_ASKED"]).open("a", encoding="utf-8") as file:
            print(event, repr(host), file=file)
        raise OSError(f"There is no network to reach {host}.")


sys.addaudithook(refuse_other_hosts)
