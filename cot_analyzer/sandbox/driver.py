"""Runs inside the sandbox, as a script: starts a Jupyter kernel, and passes code to it through `jupyter_client`.

Requests come on standard input and replies go to standard output, a line of JSON each. So the kernel's sockets and
files never exist outside the sandbox, and nothing outside has to parse what an untrusted kernel sends.
"""

import json
import os
import platform
import queue
import re
import resource
import select
import signal
import sys
import tempfile
import time
from typing import Any

from ipykernel.kernelapp import IPKernelApp
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.connect import write_connection_file

# IPython's own `exit()` would end the kernel some time after the call, and so in the middle of the next one.
PRELOADED = """
import collections, itertools, math, mpmath, numpy, sympy, sys
import numpy as np, sympy as sp
exit = quit = sys.exit
"""
KERNEL_OPTIONS = ("--HistoryManager.enabled=False", "--InteractiveShell.xmode=Plain", "--colors=nocolor")
START_SECONDS = 120.0
POLL_SECONDS = 0.05
# If the code still runs this long after an interrupt, the kernel is killed.
INTERRUPT_SECONDS = 2.0
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Output:
    """Keeps the start and the end of what a cell prints."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = self._tail = ""
        self._length = 0

    def add(self, text: str) -> None:
        room = self._half - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-self._half :]
        self._length += len(text)

    def __str__(self) -> str:
        missing = self._length - len(self._head) - len(self._tail)
        gap = f"\n[{missing:,} characters are left out]\n" if missing else ""
        return self._head + gap + self._tail


class Driver:
    def __init__(self, folder: str, output_chars: int) -> None:
        self._output_chars = output_chars
        connection, _ = write_connection_file(
            f"{folder}/.kernel.json", transport="ipc", ip=f"{folder}/.kernel", key=os.urandom(16).hex().encode()
        )
        # A fork saves the kernel from importing everything again.
        self.pid = os.fork()
        if not self.pid:
            _run_kernel(connection)
        self._client = BlockingKernelClient(connection_file=connection)
        self._client.load_connection_file()
        self._client.start_channels(stdin=False, hb=False, control=False)
        self._client.wait_for_ready(START_SECONDS)

    def run(self, code: str, seconds: float, numbered: bool = True) -> dict[str, Any]:
        output = Output(self._output_chars)
        cell = self._client.execute(code, store_history=numbered, allow_stdin=False, stop_on_error=False)
        finished = self._follow(cell, output, seconds)
        timed_out = not finished and self._is_alive()
        if timed_out:
            os.kill(self.pid, signal.SIGINT)
            finished = self._follow(cell, output, INTERRUPT_SECONDS, interrupted=True)
        return {"output": str(output), "timed_out": timed_out, "usable": finished}

    def _follow(self, cell: str, output: Output, seconds: float, interrupted: bool = False) -> bool:
        """Collects the cell's output. Returns whether it ended in time."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if select.select([sys.stdin], [], [], 0)[0]:
                raise SystemExit  # No request comes during a cell, so the run has ended.
            try:
                message = self._client.get_iopub_msg(timeout=POLL_SECONDS)
            except queue.Empty:
                if self._is_alive():
                    continue
                return False
            message_type, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != cell:
                continue
            if message_type == "status" and content["execution_state"] == "idle":
                return True
            if not (interrupted and message_type == "error"):
                output.add(_text_of(message_type, content))
        return False

    def _is_alive(self) -> bool:
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None


def _text_of(message_type: str, content: dict[str, Any]) -> str:
    if message_type == "stream":
        return _without_paths(content["text"]) if content["name"] == "stderr" else str(content["text"])
    if message_type in ("execute_result", "display_data"):
        return f"{content['data'].get('text/plain', '')}\n"
    if message_type == "error":
        return _without_paths(_COLOUR.sub("", "\n".join(content["traceback"]))).rstrip("\n") + "\n"
    return ""


def _without_paths(text: str) -> str:
    """Removes where Python is installed, which errors name and which may hold the user's name."""
    for folder in sorted(filter(os.path.isabs, sys.path), key=len, reverse=True):
        text = text.replace(f"{folder}/", "")
    return text


def _run_kernel(connection: str) -> None:
    try:
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nothing, stream)
        IPKernelApp.launch_instance(["-f", connection, *KERNEL_OPTIONS])
    finally:
        os._exit(0)


def _limit(memory: int, processes: int) -> None:
    """Limits memory and processes.

    Each process fails by itself at these limits. `Kernel.enforce_limits` watches what they use together.
    """
    limits = {resource.RLIMIT_DATA: memory, resource.RLIMIT_FSIZE: memory, resource.RLIMIT_CORE: 0}
    # Before Linux 5.14 this would count the user's processes outside the sandbox too.
    linux_version = [int(part) for part in re.findall(r"\d+", platform.release())[:2]]
    if processes and linux_version >= [5, 14]:
        limits[resource.RLIMIT_NPROC] = processes
    for limit, value in limits.items():
        _, ceiling = resource.getrlimit(limit)
        allowed = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
        resource.setrlimit(limit, (allowed, allowed))


def main(memory: int, processes: int, output_chars: int) -> None:
    _limit(memory, processes)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        os.environ["HOME"] = folder
        driver = Driver(folder, output_chars)
        try:
            print(json.dumps(driver.run(PRELOADED, START_SECONDS, numbered=False)), flush=True)
            for line in sys.stdin:
                print(json.dumps(driver.run(**json.loads(line))), flush=True)
        finally:
            os.kill(driver.pid, signal.SIGKILL)


if __name__ == "__main__":
    try:
        main(*map(int, sys.argv[1:]))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        # Without a sandbox, only this ends what the code has started.
        os.killpg(0, signal.SIGKILL)
