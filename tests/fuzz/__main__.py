"""PYTHONPATH=tests python -m fuzz TARGET -max_total_time=SECONDS [libFuzzer's other options]

It needs `pip install atheris`. An input that fails is saved in the working folder: keep it as a plain test.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["foveate", "yaml"]):
    from fuzz.targets import TARGETS, attempt

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nThe targets are {', '.join(TARGETS)}.")
target = TARGETS[sys.argv.pop(1)]
folder = Path(tempfile.mkdtemp(prefix="foveate-fuzz-"))  # libFuzzer ends the process without any cleaning up
(corpus := folder / "corpus").mkdir()
for number, seed in enumerate(target.seeds):
    (corpus / str(number)).write_bytes(seed)
atheris.Setup([sys.argv[0], "-timeout=10", *sys.argv[1:], str(corpus)], lambda data: attempt(target, data, folder))
atheris.Fuzz()
