"""A model of each family and task, as `untrained` and `exported` take them, and a quantised one."""

from onnxruntime import quantization

from foveate.ops import letterbox
from foveate.sources.probes import probe_pictures
from foveate_export import export_checkpoint
from gpu.support import CONVEYOR
from support.untrained import save_detr, save_vit

FAMILIES = [
    ("original-yolov5n", None),
    ("original-yolov5n-seg", None),
    ("original-yolov9-t", None),
    ("original-gelan-c-dseg", None),
    ("yolov5n", None),
    ("yolov8n", None),
    ("yolov8n-seg", None),
    ("yolov8n-cls", None),
    ("yolov9t", None),
    ("yolov9c-seg", None),
    ("yolov10n", "nms-free"),
    ("yolo11n", None),
    ("yolo11n-seg", None),
    ("yolo11n-cls", None),
    ("yolo26n", "nms"),
    ("yolo26n", "nms-free"),
    ("yolo26n-seg", "nms"),
    ("yolo26n-seg", "nms-free"),
    ("yolo26n-cls", None),
]

TRANSFORMERS = {"detr": save_detr, "vit": save_vit}


def transformer(name, tmp_path_factory):
    """The path of its export, which is made once."""
    path = tmp_path_factory.getbasetemp() / f"{name}.onnx"
    if not path.exists():
        export_checkpoint(f"hf:{TRANSFORMERS[name](tmp_path_factory.mktemp(name))}", path)
    return path


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, pictures):
        planes = (letterbox(picture, 320)[0][None, ..., ::-1].transpose(0, 3, 1, 2) for picture in pictures)
        self._feeds = ({"images": values.astype("float32") / 255} for values in planes)

    def get_next(self):
        return next(self._feeds, None)


def quantised(output, pictures, source=CONVEYOR):
    """Q/DQ as TensorRT wants it, written by ONNX Runtime's own quantiser."""
    rules = {"ActivationSymmetric": True, "QuantizeBias": False}
    calibration = _Calibration([*pictures, *probe_pictures().values()])
    quantization.quantize_static(
        source, output, calibration, op_types_to_quantize=["Conv"], per_channel=True, extra_options=rules
    )
    return output
