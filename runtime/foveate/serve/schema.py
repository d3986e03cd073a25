"""What a request may set, and the shape of the answers, which only the API's own page needs."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, computed_field, create_model

from foveate.errors import OptionError
from foveate.load_options import LOAD_OPTIONS
from foveate.model import Model
from foveate.options import ClassFilter, Options, lowest_conf, overrides_in
from foveate.serve.refusal import Refusal
from foveate.tasks import TASKS

LEAST_CONF = 0.01  # below it, one request could have hundreds of frame-sized masks drawn

# A request may set only these options, within these bounds. The rest are the server's to choose.
_BOUNDS: dict[str, dict[str, Any]] = {
    "conf": {"ge": 0, "le": 1},
    "iou": {"ge": 0, "le": 1},
    "classes": {"max_length": 100},
    "max_det": {"ge": 1},
    "agnostic": {},
    "bit_depth": {"ge": 9, "le": 16},
}
_NOTES = {"conf": f" It must be {LEAST_CONF} or more.", "max_det": " The server's own limit is the most."}


def _query_field(name: str) -> tuple[Any, Any]:
    """Return the type and the field of an option in a request's query."""
    annotation, option = LOAD_OPTIONS[name]
    description = option.help + _NOTES.get(name, "")
    if annotation == ClassFilter:  # a query has a list as a repeated key
        return list[Annotated[str, Field(max_length=2000)]], Field([], description=description, **_BOUNDS[name])
    return annotation, Field(None, description=description, **_BOUNDS[name])


_query_fields: dict[str, Any] = {name: _query_field(name) for name in _BOUNDS}


class Choices(create_model("Query", **_query_fields)):  # type: ignore[misc]
    """Each replaces the server's own setting, for this request alone."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def applied_to(self, model: Model) -> Options:
        """Return the model's options with these applied. Refuse any that ask for more than the server gives."""
        own = model.options
        least_conf = min(LEAST_CONF, lowest_conf(own))
        if self.conf is not None and self.conf < least_conf:
            raise Refusal(422, f"conf must be at least {least_conf:g} on this server.")
        if self.max_det is not None and self.max_det > own.max_det:
            raise Refusal(422, f"max_det can be at most {own.max_det} on this server.")
        try:
            options = own.updated(overrides_in(vars(self) | {"classes": self.classes or None}), model.spec)
        except OptionError as error:
            raise Refusal(422, str(error).replace("`foveate info MODEL`", "/models")) from error
        if options.classes == ():
            raise Refusal(422, "classes is empty. Name some, or leave it out.")
        if self.conf is not None:  # or a class with a threshold of its own would come back below it
            raised = tuple((class_id, max(conf, self.conf)) for class_id, conf in own.class_conf)
            options = replace(options, class_conf=raised)
        if own.classes is not None and not set(options.classes or ()) <= set(own.classes):
            served = ", ".join(model.spec.names[class_id] for class_id in own.classes)
            raise Refusal(422, f"This server reports only these classes: {served}.")
        return options


class Rle(BaseModel):
    size: tuple[int, int] = Field(description="Height and width.")
    counts: str = Field(description="COCO's compressed run lengths.")


class ClassScore(BaseModel):
    class_id: int
    name: str = Field(alias="class")
    score: float


class Detection(ClassScore, extra="allow"):
    box: tuple[float, float, float, float] = Field(description="x1, y1, x2, y2 in the upright image's pixels.")
    mask: Rle | None = None
    area: int | None = None


class Record(BaseModel, extra="allow"):
    """As a line of `foveate predict --json`. A task may add keys of its own, here and in each detection."""

    source: str = Field(description="The file's name, if it came in a form.")
    frame: int
    time: float
    width: int
    height: int
    detections: list[Detection] | None = None
    top: list[ClassScore] | None = Field(None, description="A classifier's answer, in place of detections.")


class ModelInfo(BaseModel):
    name: str
    task: str
    classes: list[str]
    conf: float
    device: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def finds_objects(self) -> bool:
        """Whether its answers hold detections, and it takes the options that choose among them."""
        return TASKS[self.task].finds_objects
