"""foveate watch"""

from contextlib import nullcontext
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from foveate.cli.network import access_options, serve_extra, take_access
from foveate.cli.shared import model_options, shard_option
from foveate.errors import FoveateError, OptionError
from foveate.files import require_writable
from foveate.watch.process import handling, leaving_threads_behind, limit_heaps, logging_aside, stopping_on_signals

if TYPE_CHECKING:
    from foveate.serve.live import LiveView
    from foveate.watch.config import Config
    from foveate.watch.status import Status

_POSITIVE = click.FloatRange(0, 1e9, min_open=True)


@click.command()
@click.argument("model", required=False)
@click.argument("sources", metavar="[SOURCE...]", nargs=-1)
@click.option("--config", "config_path", type=click.Path(path_type=Path), help="A YAML file of cameras and outputs.")
@click.option("--check", is_flag=True, help="Check the settings and the saved state, prepare the model, and stop.")
@click.option("--repair", is_flag=True, help="Recover what can be from a damaged state folder, and stop.")
@click.option("--json", "json_path", metavar="FILE", help="Add JSON lines, kept 30 days or 1 GB; - for stdout.")
@click.option("--save", metavar="FOLDER", help="Write annotated video here, kept likewise.")
@click.option("--duration", type=_POSITIVE, metavar="S", help="Stop after this many seconds.")
@click.option("--track", is_flag=True, default=None, help="Give each object an id that it keeps.")
@click.option("--fps", type=_POSITIVE, metavar="N", help="Take at most this many frames a second from each camera.")
@click.option("--skip-still", is_flag=True, default=None, help="Reuse the last result while a scene is unchanged.")
@shard_option("Take only the Kth of every N cameras.")
@access_options(None, "Serve a live page, probes and metrics here.")
@model_options
def watch(
    model: str | None,
    sources: tuple[str, ...],
    config_path: Path | None,
    check: bool,
    repair: bool,
    json_path: str | None,
    save: str | None,
    duration: float | None,
    track: bool | None,
    fps: float | None,
    skip_still: bool | None,
    shard: tuple[int, int],
    **settings: Any,
) -> None:
    """Run a model on live cameras, or on videos in their place.

    A SOURCE is an RTSP, RTMP or HTTP URL, a USB camera's number or device, a GStreamer pipeline or a video file.
    Keep a password out of the command with 'rtsp://user:${VARIABLE}@host/path'.

    Options given with --config win over the file. SIGHUP reloads the config and the model; SIGTERM stops.
    """
    # pydantic and FFmpeg are slow to load, and --help needs neither.
    from foveate.watch.amending import amended, refuse_replacing_inputs, shard_of
    from foveate.watch.clock import wait_for_clock
    from foveate.watch.config_file import command_line_config, read_config
    from foveate.watch.outputs import is_finite
    from foveate.watch.sections import changed
    from foveate.watch.watcher import Watcher

    if bool(config_path) == bool(model) or (model and not sources):
        raise OptionError("Give a MODEL and at least one SOURCE, or else --config FILE.")
    source_of = click.get_current_context().get_parameter_source
    access = take_access(settings)
    if access["port"] is None and source_of("host") is not ParameterSource.DEFAULT:
        raise OptionError("--host says where the live page listens. Add --port.")
    view = None if access["port"] is None else _live_view(access)
    keywords = {name: value for name, value in settings.items() if source_of(name) is not ParameterSource.DEFAULT}

    def read() -> "Config":
        config = read_config(config_path) if config_path else command_line_config(str(model), sources)
        cameras = {"track": track, "fps": fps, "skip_still": skip_still}
        config = amended(shard_of(config, *shard), keywords, cameras, json_path, save)
        refuse_replacing_inputs(config, config_path)
        owner = ascii((config_path and config_path.resolve(), shard))
        return changed(config, outputs=config.outputs.owned_by(owner))

    if repair:
        from foveate.watch.repair import repair_state

        repair_state(read().state)
        return
    if check:
        _check(read())
        return
    limit_heaps()
    reloads = SimpleQueue[None]()  # unlike an Event, it is safe in a signal handler
    # SIGHUP is handled already, or one that came while an engine builds would end us.
    with handling(SIGHUP=lambda: reloads.put(None)), view.listening() if view else nullcontext():
        watcher = Watcher(read, reloads)
        if view:
            view.watcher = watcher
        with leaving_threads_behind(), logging_aside(), stopping_on_signals(watcher.stop):
            if not is_finite(watcher.config):  # a file's times are its own
                wait_for_clock(lambda: watcher.was_stopped)
            watcher.run(duration)
            _require_success(watcher.status(), watcher.was_stopped)


def _check(config: "Config") -> None:
    """Prepare all that a config asks for and verify its state, without starting anything."""
    from foveate.watch import state_file
    from foveate.watch.watcher import Setup

    served = Setup.of(config).served
    if config.needs_state:
        require_writable(config.state / "state")
        try:
            state_file.check(config.state)
        except state_file.StateInUse:
            click.echo(f"An older foveate is using {config.state}, so that is checked only at the start.", err=True)
    click.echo(f"All is in order: {', '.join(config.cameras)} with {served.name} ({served.hash}).")


def _live_view(access: dict[str, Any]) -> "LiveView":
    with serve_extra():
        from foveate.serve.access import Access
        from foveate.serve.live import LiveView
    return LiveView(Access(**access))


def _require_success(status: "Status", was_stopped: bool) -> None:
    """Raise if a file was not done in full, no frame was done at all, or an output has failed."""
    cameras = status.cameras.values()
    if failures := sum(camera.state == "ended" and bool(camera.error or camera.failed) for camera in cameras):
        raise FoveateError(f"{failures} {'files' if failures > 1 else 'file'} could not be done in full.")
    if not was_stopped and not any(camera.processed for camera in cameras):
        had_frames = any(camera.received > camera.damaged for camera in cameras)
        raise FoveateError("The model finished no frame in that time." if had_frames else "No camera gave a frame.")
    if failed := status.failed_outputs(was_stopped):
        raise FoveateError(f"Not everything reached the {' and '.join(failed)} output.")
