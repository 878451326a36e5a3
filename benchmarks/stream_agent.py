"""The agent of slow_streams.py. It makes calls, and prints for each how late the first byte and every event came.

It starts once for each trial, so it imports the C module behind `socket`, which loads much faster.
"""

import _socket
import os
import sys
import time

STAMP = b"sent:"


def call(address, request):
    """Returns when the call began, then its delays, all in seconds on the clock that every process shares."""
    began, connection = time.monotonic(), _socket.socket()
    connection.connect(address)
    connection.sendall(request)
    delays, unread, whole = [], b"", False
    while data := connection.recv(65536):
        arrived = time.monotonic()
        delays = delays or [arrived - began]
        *events, unread = (unread + data).split(b"\n\n")
        delays += [arrived - float(event.partition(STAMP)[2].partition(b'"')[0]) for event in events if STAMP in event]
        whole = whole or any(b"message_stop" in event for event in events)
    connection.close()
    if not whole:
        sys.exit("The stream was cut.")
    return [began, *delays]


def main(calls):
    host, port = os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://").split(":")
    with open("request.json", "rb") as file:  # noqa: PTH123
        body = file.read()
    head = (
        f"POST /v1/messages HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nContent-Type: application/json\r\n"
        f"x-api-key: {os.environ['ANTHROPIC_API_KEY']}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    for _ in range(calls):
        os.write(1, f"{call((host, int(port)), head.encode() + body)}\n".encode())


if __name__ == "__main__":
    main(int(sys.argv[1]))
