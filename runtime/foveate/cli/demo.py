"""foveate demo"""

from pathlib import Path
from typing import Any

import click

from foveate.cli.progress import run_files
from foveate.cli.shared import model_options
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import NAMES, clip
from foveate.demo.counting import BeltCount, TrueCount
from foveate.errors import OptionError
from foveate.loading import load
from foveate.sinks import Sink
from foveate.sinks.annotated import Annotated
from foveate.sinks.records import JsonLines
from foveate.tables import table


@click.command(short_help="Count the parts on a generated conveyor belt.")
@click.option("--save", type=click.Path(file_okay=False, path_type=Path), default="out/demo", show_default=True)
@click.option("--frames", type=click.IntRange(1), default=240, show_default=True, help="The clip's length.")
@model_options
def demo(save: Path, frames: int, **settings: Any) -> None:
    """Track and count the parts on a generated conveyor belt, with the bundled model."""
    from foveate.sinks.video import VideoWriter  # FFmpeg is slow to load

    model = load(bundled_model(), **settings)
    video = save / "conveyor.mp4"
    annotated = save / "conveyor-annotated.mp4"
    records = save / "conveyor.jsonl"
    if video.exists() and not records.exists():
        raise OptionError(f"{video} is not from an earlier demo, and would be replaced. Give --save another folder.")
    sinks: list[Sink] = [JsonLines(str(records)), Annotated(lambda _: annotated)]

    click.echo(f"Generating {frames} frames of nuts, washers and bolts...", err=True)
    truth = TrueCount()
    with VideoWriter(video, fps=30) as writer:
        for scene in clip(seed=1, frames=frames):
            writer.write(scene.image)
            truth.update(scene)

    ours = BeltCount()
    if run_files(model, [str(video)], sinks, [ours.update], track=True):
        raise click.ClickException("The clip could not be read back. `foveate doctor` may say why.")

    rows = [(name, str(ours.totals[name]), truth.text([name])) for name in NAMES]
    rows += [("all", str(ours.totals.total()), truth.text(NAMES))]
    click.echo(table(("Over the line", "counted", "true"), rows))
    click.echo(f"Annotated video: {annotated}\nJSON lines:      {records}\nThe model:       {bundled_model()}")
