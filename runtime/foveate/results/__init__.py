"""What a model finds in one picture."""

from typing import Any, TypeAlias

from foveate.results.classification import Classification, ClassScore
from foveate.results.detections import COCO_CATEGORY_IDS, Detections, count_text
from foveate.results.result import Result

# A `Result`, as users' type checkers see it. They narrow it as a union of the usual two, and `Any` admits the rest.
AnyResult: TypeAlias = Detections | Classification | Any

__all__ = ["COCO_CATEGORY_IDS", "AnyResult", "ClassScore", "Classification", "Detections", "Result", "count_text"]
