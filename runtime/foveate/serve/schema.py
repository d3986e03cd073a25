"""What a request may set, and for the docs, what it gets back."""

from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from foveate.errors import OptionError
from foveate.model import Model
from foveate.options import Options, Overrides, lowest_conf
from foveate.serve.refusal import Refusal

LEAST_CONF = 0.01  # below it, one request could have hundreds of frame-sized masks drawn


class Choices(BaseModel):
    """Each replaces the server's own setting, for this request alone."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    conf: float | None = Field(None, ge=0, le=1, description=f"Keep scores above this: {LEAST_CONF} or more.")
    iou: float | None = Field(None, ge=0, le=1, description="NMS drops overlaps above this.")
    classes: list[Annotated[str, Field(max_length=2000)]] = Field([], max_length=100, description="Such as person,2")
    max_det: int | None = Field(None, ge=1, description="Keep at most this many, up to the server's own limit.")
    agnostic: bool | None = Field(None, description="Let boxes of different classes suppress each other.")
    bit_depth: int | None = Field(None, ge=9, le=16, description="The bits in use in a camera's 16-bit image.")

    def applied_to(self, model: Model) -> Options:
        own = model.options
        if self.conf is not None and self.conf < (least := min(LEAST_CONF, lowest_conf(own))):
            raise Refusal(422, f"conf must be at least {least:g} on this server.")
        if self.max_det is not None and self.max_det > own.max_det:
            raise Refusal(422, f"max_det can be at most {own.max_det} on this server.")
        given: Overrides = {"conf": self.conf, "iou": self.iou, "max_det": self.max_det, "agnostic": self.agnostic}
        try:
            options = own.updated({**given, "classes": self.classes or None}, model.spec)
        except OptionError as error:
            raise Refusal(422, str(error).replace("`foveate info MODEL`", "/models")) from error
        if options.classes == ():
            raise Refusal(422, "classes is empty. Name some, or leave it out.")
        if self.conf is not None:  # or a class with a threshold of its own would come back below it
            options = replace(options, class_conf=tuple((key, max(it, self.conf)) for key, it in own.class_conf))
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


class Detection(ClassScore):
    box: tuple[float, float, float, float] = Field(description="x1, y1, x2, y2 in the upright image's pixels.")
    mask: Rle | None = None
    area: int | None = None


class Record(BaseModel):
    """As a line of `foveate predict --json`."""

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
