"""What MPICH's process manager starts in place of a rank that is running already.

It hands its line to the manager over to rank 0, and stays until that hangs up. Run it by path: it imports no rushlight.
"""

import json
import os
import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
        line.connect("\0" + sys.argv[1])
        variables = {name: value for name, value in os.environ.items() if name.startswith("PMI_")}
        socket.send_fds(line, [json.dumps(variables).encode()], [int(variables["PMI_FD"])])
        line.recv(1)
