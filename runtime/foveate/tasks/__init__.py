"""What a model is for: classifying, detecting or segmenting."""

from dataclasses import dataclass

from foveate.spec import ModelSpec


@dataclass(frozen=True)
class Task:
    """All that the runtime needs to know about one kind of model."""

    name: str
    noun: str  # what a message calls such a model
    columns: tuple[str, ...] = ()  # the fields of `Detections` that it fills in, beyond boxes, scores and classes


TASKS = {
    task.name: task
    for task in (Task("classify", "classifier"), Task("detect", "detector"), Task("segment", "segmenter", ("masks",)))
}


def task_of(spec: ModelSpec) -> Task:
    return TASKS[spec.task]
