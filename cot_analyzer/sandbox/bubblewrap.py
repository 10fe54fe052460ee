"""The command that starts a kernel's driver under bubblewrap, and what a running sandbox uses."""

import os
import shutil
import site
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cot_analyzer.errors import UserError
from cot_analyzer.extras import require
from cot_analyzer.recipe import Tools

MEGABYTE = 2**20
DRIVER = Path(__file__).with_name("driver.py")
NO_SANDBOX = "--no-sandbox (in Python, sandbox=False) runs the model's code without one, with your rights."
# Programs and libraries only. All of /usr would take in /usr/src, where containers keep their user's work.
_SYSTEM = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    *("/etc/alternatives", "/etc/ld.so.cache"),
)
# Places in /proc/PID/stat, counted from after the program's name.
_THREADS_FIELD = 17
_RESIDENT_PAGES_FIELD = 21
# These are in memory, and vanish with the sandbox.
_SCRATCH = ("/tmp", "/dev/shm")


class Usage(NamedTuple):
    """What a sandbox uses.

    `tasks` are processes and their threads. `memory` is in bytes, and includes the scratch folders.
    """

    tasks: int
    memory: int


def check_installed(sandboxed: bool) -> None:
    require("tools", "A recipe that lets the model run Python")
    if sandboxed and not shutil.which("bwrap"):
        raise UserError(
            "The recipe lets the model run Python, which needs the sandbox bubblewrap, on Linux. Install it, as with "
            f"`sudo apt install bubblewrap` or `sudo dnf install bubblewrap`. {NO_SANDBOX}"
        )


def environment() -> dict[str, str]:
    """The environment variables of a kernel.

    All that the code sees. bubblewrap gets no more, since the code can read the environment of its process too.
    """
    return {
        "PATH": "/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "PYTHONPATH": os.pathsep.join(_package_folders()),
        "PYTHONHASHSEED": "0",
        # A thread per core would use up the limits on threads and memory.
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MPLBACKEND": "agg",
    }


def bare_command(limits: Tools) -> list[str]:
    """The command that starts a kernel without a sandbox.

    Without a sandbox the limit on processes would count all of the user's, so there is none.
    """
    return _python(str(DRIVER), limits, processes=0)


def sandboxed_command(limits: Tools, info_fd: int) -> list[str]:
    """The command that starts a kernel in bubblewrap, which writes the id of its first process to `info_fd`."""
    readable = [*_SYSTEM, _interpreter()]
    for prefix in (sys.base_prefix, sys.base_exec_prefix):
        readable += [f"{prefix}/lib", f"{prefix}/lib64"]
    readable += [sysconfig.get_path("stdlib"), *_package_folders()]
    command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
    command += ["--cap-drop", "ALL", "--hostname", "sandbox", "--info-fd", str(info_fd)]
    command += ["--proc", "/proc", "--dev", "/dev"]
    for folder in _SCRATCH:
        command += ["--tmpfs", folder]
    for path in dict.fromkeys(readable):
        command += ["--ro-bind-try", path, path]
    # gpt-oss is told that it may keep files in /mnt/data.
    command += ["--symlink", "/tmp", "/mnt/data", "--ro-bind", str(DRIVER), "/driver.py"]
    command += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]
    return command + _python("/driver.py", limits, limits.processes)


def usage(first_pid: int) -> Usage:
    """What a sandbox uses.

    Read from the sandbox's own /proc, which lists exactly its processes. Raises OSError once it has ended.
    """
    root = Path(f"/proc/{first_pid}/root")
    tasks = memory = 0
    for process in (root / "proc").iterdir():
        if process.name.isdigit():
            with suppress(OSError, IndexError):
                fields = (process / "stat").read_bytes().rpartition(b")")[2].split()
                tasks += int(fields[_THREADS_FIELD])
                memory += int(fields[_RESIDENT_PAGES_FIELD]) * os.sysconf("SC_PAGE_SIZE")
    memory += sum(shutil.disk_usage(f"{root}{folder}").used for folder in _SCRATCH)
    return Usage(tasks, memory)


def _python(driver: str, limits: Tools, processes: int) -> list[str]:
    # -S and -P: no .pth file and no script's folder adds anything to the path.
    numbers = (limits.memory_mb * MEGABYTE, processes, limits.output_chars)
    return [_interpreter(), "-S", "-P", driver, *map(str, numbers)]


def _interpreter() -> str:
    """The Python behind a virtual environment, whose own folder may hold the user's files."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def _package_folders() -> list[str]:
    installed = {*site.getsitepackages(), site.getusersitepackages()}
    return [folder for folder in sys.path if folder in installed]
