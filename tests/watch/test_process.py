"""The log that holds nothing up, and the exit that no thread prevents."""

import errno
import logging
import threading

import pytest

from foveate.watch.outputs.output import Drops, FileOutput, Writer
from foveate.watch.process import leaving_threads_behind, logging_aside
from support.servers import PATIENCE, wait_for


def test_a_log_that_is_stuck_or_fails_loses_lines_and_holds_up_nothing(monkeypatch, capsys):
    written = []
    is_stuck = threading.Event()
    is_read = threading.Event()

    class Troubled(logging.Handler):
        def emit(self, record):
            if record.msg == "first":
                is_stuck.set()
                is_read.wait(PATIENCE)
                raise OSError(errno.ENOSPC, "No space left on device")
            written.append(record.msg)

    log = logging.getLogger("foveate")
    handler = Troubled()
    monkeypatch.setattr(log, "handlers", [handler])
    monkeypatch.setattr(log, "propagate", False)
    monkeypatch.setattr("foveate.watch.process._MOST_LOG_LINES", 3)
    with logging_aside():
        log.error("first")
        assert is_stuck.wait(PATIENCE)
        for number in range(10):
            log.error(number)
        assert handler.lock.acquire(blocking=False)  # Python takes it when it exits
        handler.lock.release()
        is_read.set()
        wait_for(lambda: len(written) == 3)
    assert (written, log.handlers, capsys.readouterr().err) == ([0, 1, 2], [handler], "")


@pytest.fixture
def exits(monkeypatch):
    statuses = []
    monkeypatch.setattr("os._exit", statuses.append)
    return statuses


def test_a_librarys_idle_thread_is_left_to_python(exits):
    done = threading.Event()
    with leaving_threads_behind():
        threading.Thread(target=done.wait, daemon=True).start()
    done.set()
    assert exits == []


def test_an_output_that_is_stuck_ends_the_process(exits):
    is_stuck = threading.Event()
    done = threading.Event()

    class Stuck(Writer):
        def write(self, items):
            is_stuck.set()
            done.wait()

    output = FileOutput("test", Stuck(), room=1)
    with leaving_threads_behind():
        output.start(Drops())
        output.put("item")
        assert is_stuck.wait(PATIENCE)
        output.close()
    done.set()
    assert exits == [0]
