"""Real kernels in the real sandbox. The limits are tried only on listeners and files that these tests make."""

import os
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace

import psutil
import pytest
from support import SHARED, needs_sandbox, needs_shared

from benchmarks import recorded_calls
from cot_analyzer import UserError
from cot_analyzer.io.rollouts import read_rollouts
from cot_analyzer.recipe import Tools
from cot_analyzer.sandbox.manager import KernelManager
from cot_analyzer.traces.trace import Trace

pytestmark = [pytest.mark.slow, needs_sandbox]
LIMITS = Tools(kernels=1, memory_mb=600, processes=32, output_chars=2000)
KEY = "sk-made-for-this-test"


@pytest.fixture(scope="module")
def kernels():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", KEY)
        with closing(KernelManager(LIMITS)) as started:
            yield started


@pytest.fixture
def run(kernels):
    return lambda code, seconds=30, rollout="first": kernels.run(rollout, code, seconds).result()


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def wait_until(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("print(17 * 23)", "391\n"),
        ("print('a'); 6 * 7", "a\n42\n"),
        ("sympy.factorint(391), int(numpy.arange(5).sum())", "({17: 1, 23: 1}, 10)\n"),
        ("print('∑ 🙂', file=sys.stderr)", "∑ 🙂\n"),
        ("y = 1", "[No output. Use print() to see a result.]"),
        ("open('notes', 'w').write('abc'); open('notes').read()", "'abc'\n"),
        ("import multiprocessing as m\nwith m.Pool(2) as p: print(p.map(abs, [-1, 2]))", "[1, 2]\n"),
        ("print('a' * 10**6, end='z')", f"{'a' * 1000}\n[998,001 characters are left out]\n{'a' * 999}z"),
    ],
    ids=lambda value: value[:20],
)
def test_what_a_call_returns(run, code, output):
    assert run(code) == output


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("def f(:", "SyntaxError"),
        ("sympy.factorint('a')", "File sympy/ntheory"),
        ("input()", "StdinNotImplementedError"),
        ("exit()", "SystemExit"),
        ("bytearray(2**30)", "MemoryError"),
    ],
)
def test_an_error_is_text_and_the_kernel_keeps_its_state(run, code, error):
    run("kept = 5")
    output = run(code)
    assert error in output and "\x1b" not in output and sys.prefix not in output
    assert run("kept") == "5\n"


def test_a_time_out_keeps_what_was_printed_and_the_state(run):
    output = run("kept = 6; print('so far', flush=True)\nwhile True: pass", seconds=1)
    assert output == "so far\n[TIMEOUT] The code was stopped after 1 s."
    assert run("kept") == "6\n"


def test_the_code_sees_no_file_key_or_listener_of_ours(run, tmp_path):
    private = tmp_path / "private.txt"
    private.write_text("ours")
    assert "FileNotFoundError" in run(f"open({str(private)!r}).read()")
    run(f"import os; os.makedirs({str(tmp_path)!r}); open({str(private)!r}, 'w').write('theirs')")
    assert private.read_text() == "ours"
    assert run(f"os.path.exists({__file__!r}), os.access(numpy.__file__, os.W_OK)") == "(False, False)\n"

    run("seen = b''.join(open(f'/proc/{n}/environ', 'rb').read() for n in (1, os.getppid(), 'self'))")
    assert run(f"b'PYTHONPATH' in seen, {KEY.encode()!r} in seen") == "(True, False)\n"

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        assert "ConnectionRefusedError" in run(f"import socket; socket.create_connection({listener.getsockname()})")
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_rollouts_share_neither_variables_nor_files(kernels, run):
    run("mine = 1; open('/tmp/mine', 'w').close()")
    assert run("import os; 'mine' in dir(), os.path.exists('/tmp/mine')", rollout="second") == "(False, False)\n"
    kernels.release("second")


@pytest.mark.parametrize(
    ("code", "seconds", "cause"),
    [
        ("import os; os._exit(1)", 30, "its process ended"),
        ("sum(range(10**14))", 0.5, "the code could not be interrupted"),
        ("for n in range(8): open(f'file{n}', 'wb').write(bytes(10**8))", 30, "it used more than 600 MB"),
    ],
)
def test_a_dead_kernel_is_text_and_the_next_call_gets_a_new_one(run, code, seconds, cause):
    run("kept = 7")
    assert f"[ERROR] The kernel died: {cause}" in run(code, seconds)
    assert run("'kept' in dir()") == "False\n"


def test_processes_are_limited(run):
    output = run("import subprocess; all_of_them = [subprocess.Popen(['sleep', '60']) for _ in range(200)]")
    # Linux refuses them to any user but root, whose kernel is killed instead.
    assert "BlockingIOError" in output or "it had more than 32 processes" in output


@pytest.mark.parametrize("sandboxed", [True, False])
def test_nothing_outlives_a_killed_run(sandboxed):
    code = "import subprocess; subprocess.Popen(['sleep', '600']); import os; print(os.getcwd())"
    script = f"""
from cot_analyzer.sandbox.manager import KernelManager, Tools
kernels = KernelManager(Tools(kernels=1), {sandboxed})
print(kernels.run(0, {code!r}, 30).result().strip(), flush=True)
kernels.run(0, "while True: pass", 600).result()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        scratch = process.stdout.readline().strip()
        started = psutil.Process(process.pid).children(recursive=True)
        assert "sleep" in [child.name() for child in started]
        process.kill()
    assert wait_until(lambda: all(map(is_gone, started)))
    assert scratch.startswith("/tmp/") and not os.path.exists(scratch)  # noqa: PTH110


def test_a_sandbox_that_cannot_start_says_why(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match=r"No permissions to create new namespace.*user namespaces.*--no-sandbox"):
        KernelManager(LIMITS)


@needs_shared
def test_the_calls_of_a_real_trace_give_the_recorded_outputs():
    traces = [Trace(rollout) for rollout in read_rollouts(SHARED / "corpora" / "harmony")]
    shortest = min((t for t in traces if len([*recorded_calls.calls_of(t)]) >= 3), key=lambda t: len(t.text))
    counts = recorded_calls.replay([shortest], replace(LIMITS, output_chars=8000))
    assert counts[recorded_calls.SAME] >= 3 and counts["another text"] == 0
