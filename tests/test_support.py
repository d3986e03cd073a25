"""The tests' own tools, where a fault would let other tests pass for the wrong reason."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from select import select

import pytest

from support.once import made_once
from support.servers import PATIENCE, Process, wait_for

SLEEPER = """
import time
print(time.time() - time.monotonic(), flush=True)
time.sleep(36_000)
print("awake", flush=True)
input()
print(time.time() - time.monotonic())
"""


def test_the_clock_wakes_another_process_and_a_step_moves_only_its_time_of_day(clock):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Process(sys.executable, "-c", clock.prelude + SLEEPER, **pipes).start() as sleeper:
        output = sleeper.process.stdout
        before = float(output.readline())
        wait_for(lambda: clock.advance(3600) or select([output], [], [], 0)[0])
        assert output.readline() == "awake\n"
        clock.step(-86_400)
        after = float(sleeper.process.communicate("\n", PATIENCE)[0])
    assert abs(after - before + 86_400) < PATIENCE


def test_a_file_is_made_once_for_each_input_however_many_ask_together(tmp_path):
    made = []
    together = threading.Barrier(6, timeout=PATIENCE)

    def ask(number):
        def make(path):
            made.append(number % 2)
            path.write_text(str(number % 2))

        (tmp_path / str(number)).mkdir()
        together.wait()
        return made_once(tmp_path, tmp_path / str(number) / "model", make, number % 2).read_text()

    with ThreadPoolExecutor(6) as threads:
        assert "".join(threads.map(ask, range(6))) == "010101"
    assert sorted(made) == [0, 1]


def test_no_half_made_spoilt_or_outdated_file_is_handed_out(tmp_path, monkeypatch):
    def fail(path):
        path.write_text("half")
        raise MemoryError

    def ask(text):
        return made_once(tmp_path, tmp_path / "model", lambda path: path.write_text(text))

    with pytest.raises(MemoryError):
        made_once(tmp_path, tmp_path / "model", fail)
    ask("first").write_text("spoilt")
    assert ask("second").read_text() == "first"
    monkeypatch.setattr("support.once._code_digest", lambda: "other code")
    assert ask("third").read_text() == "third"
