"""python -m benchmarks"""

import os
import tempfile
from pathlib import Path

import click

from benchmarks import cameras, counting, families, footprint, growth, precision, still, suppression, table, tracking
from benchmarks.gpu import overhead, whole_frame
from benchmarks.gpu.engines import provide_tensorrt
from benchmarks.lineup import GROUPS
from benchmarks.report import Verdicts, machine
from benchmarks.workspace import Workspace
from foveate.backends.choosing import gpu_target

GPU_PARTS = {"gpu-overhead": overhead.run, "gpu-frame": whole_frame.run}
PARTS = GPU_PARTS | {
    "growth": growth.run,
    "nms": suppression.run,
    "footprint": footprint.run,
    "bf16": precision.bf16,
    "int8": precision.int8,
    "cameras": cameras.run,
    "families": families.run,
    "tracking": tracking.run,
    "counting": counting.run,
    "still": still.run,
}

_FRAMES = 120
_KEPT = Path(__file__).parents[1] / "out" / "bench"
_QUIET_AND_OFFLINE = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
    "YOLOv5_VERBOSE": "false",
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice([*GROUPS, *PARTS]))
@click.option("--assets", envvar="FOVEATE_ASSETS", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--frames", default=_FRAMES, show_default=True, help="Half are COCO photos, half are video frames.")
@click.option("--seed", type=int, help="Which frames are drawn.  [default: a new one each run]")
def main(parts: tuple[str, ...], assets: Path, frames: int, seed: int | None) -> None:
    """Measure the table of docs/performance.md and write it there, or only the PARTS named.

    The exit status is 1 if a target is missed."""
    seed = int.from_bytes(os.urandom(2), "little") if seed is None else seed
    click.echo(f"{machine()}. Seed {seed}.")
    if GPU_PARTS.keys() & parts:
        provide_tensorrt()
        click.echo(gpu_target(0, "tensorrt", "fp16"))
    verdicts = Verdicts()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(_QUIET_AND_OFFLINE, FOVEATE_CACHE=scratch)
        workspace = Workspace(assets.resolve(), Path(scratch), _KEPT, frames, seed)
        _KEPT.mkdir(parents=True, exist_ok=True)
        if groups := [group for group in GROUPS if group in parts or not parts]:
            table.run(groups, workspace, verdicts, publish=frames == _FRAMES)
        for part in (part for part in parts if part in PARTS):
            PARTS[part](workspace, verdicts)
    verdicts.show()
    raise SystemExit(0 if verdicts.all_met else 1)


if __name__ == "__main__":
    main()
