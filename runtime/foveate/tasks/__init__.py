"""What a model is for. Each task is one file in this package, and one entry in `TASKS`."""

from typing import Any, cast

from foveate.spec import TASK_RULES, ModelSpec
from foveate.tasks.classify import CLASSIFY
from foveate.tasks.detect import DETECT
from foveate.tasks.segment import SEGMENT
from foveate.tasks.task import Task

# There is one table. `spec` lies below this package, so it holds the table and sees only the rules of each entry.
TASKS = cast(dict[str, Task[Any]], TASK_RULES)
TASKS.update({task.name: task for task in (DETECT, SEGMENT, CLASSIFY)})


def task_of(spec: ModelSpec) -> Task[Any]:
    """Return the task that a spec names."""
    return TASKS[spec.task]
