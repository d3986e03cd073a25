"""python -m fuzz.capped FOLDER: opens each FOLDER/NUMBER.TARGET with little memory to spare. A JSON line for each."""

import json
import resource
import sys
import time
from pathlib import Path

from foveate.errors import FoveateError
from foveate.graph import probe
from fuzz.targets import TARGETS

SPARE_BYTES = 1 << 30

folder = Path(sys.argv[1])
probe.MAX_LOOP_SECONDS = 0.2
in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_BYTES,) * 2)
for file in sorted(folder.iterdir()):
    (number, _, target), start, message = file.name.partition("."), time.process_time(), ""
    (scratch := folder / number).mkdir()
    try:
        TARGETS[target].parse(file.read_bytes(), scratch)
    except FoveateError as error:
        message = str(error)
    print(json.dumps([int(number), message, time.process_time() - start]), flush=True)
