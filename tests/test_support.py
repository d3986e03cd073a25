"""The tests' own tools, where a fault would let other tests pass for the wrong reason."""

import subprocess
import sys
from select import select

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
