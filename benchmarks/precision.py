"""What INT8 and BF16 lose, and what INT8 gains."""

import time

import foveate
from benchmarks.contenders import Foveate
from benchmarks.jobs import heat
from benchmarks.racing import lanes
from benchmarks.report import Verdicts, show_table
from benchmarks.workspace import Workspace
from foveate.evaluation.result import headline


def bf16(workspace: Workspace, verdicts: Verdicts) -> None:
    rows = []
    for name in ("yolo26n-seg", "yolo26n", "yolov8n"):
        models = (foveate.load(workspace.our_export(name), device="cpu", precision=it) for it in ("fp32", "bf16"))
        before, after = (headline(foveate.evaluate(it, workspace.assets / "data" / "coco").totals) for it in models)
        rows.append([name, *(" / ".join(f"{100 * it:.2f}" for it in scores.values()) for scores in (before, after))])
        verdicts.under(f"BF16 {name}", max(100 * (before[it] - after[it]) for it in before), 0.3, "points")
    show_table("Box / mask mAP on 300 photos", ["Model", "FP32", "BF16"], rows)


def int8(workspace: Workspace, verdicts: Verdicts) -> None:
    data, unseen, rows = workspace.data_set(), workspace.assets / "data" / "coco", []
    for name in ("yolov8n", "yolo26n-seg"):
        source, output = workspace.our_export(name), workspace.folder / f"{name}-int8.onnx"
        before = headline(foveate.evaluate(source, unseen).totals)
        for judged_by, labels in (("mAP", data), ("agreement", None)):
            start = time.perf_counter()
            made = foveate.quantize(source, output, workspace.assets / "data" / "imagenet" / "images", data=labels)
            seconds, after = time.perf_counter() - start, headline(foveate.evaluate(output, unseen).totals)
            with lanes(2) as workers:
                slow, fast = heat(workers, [Foveate(source), Foveate(output)], workspace.scenes())
            losses = [100 * (before[measure] - after[measure]) for measure in before]
            speed = (
                f"{slow.milliseconds:.1f}",
                f"{fast.milliseconds:.1f}",
                f"{slow.milliseconds / fast.milliseconds:.2f}x",
            )
            layers = f"{len(made.int8_layers)} of {len(made.int8_layers) + len(made.float_layers)}"
            rows.append([name, judged_by, f"{seconds:.0f}", layers, " / ".join(map("{:.2f}".format, losses)), *speed])
            verdicts.under(f"INT8 {name}, judged by {judged_by}", max(losses), 1, "points")
    header = ["Model", "Judged by", "s to make", "INT8 layers", "Box / mask mAP lost", "FP32 ms", "INT8 ms", "Gain"]
    show_table("INT8, on 300 photos that played no part in making it", header, rows)
