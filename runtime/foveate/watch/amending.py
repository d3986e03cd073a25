"""From a config as it was written to the one that runs: the command line's options, the shard, and a last check."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foveate.errors import OptionError
from foveate.sources.paths import is_media
from foveate.watch.config import Config
from foveate.watch.output_config import FolderConfig, JsonConfig
from foveate.watch.sections import Section, changed


def amended(
    config: Config, model: Mapping[str, Any], cameras: Mapping[str, Any], json_path: str | None, video: str | None
) -> Config:
    """Return the config with the command line's options, which are already checked. None changes nothing."""
    outputs: dict[str, Section] = {}
    if json_path:
        lines = JsonConfig.model_validate(json_path)
        outputs["json_lines"] = changed(config.outputs.json_lines or lines, path=lines.path)
    if video:
        clips = FolderConfig.model_validate(video)
        outputs["video"] = changed(config.outputs.video or clips, folder=clips.folder)
    given = {key: value for key, value in cameras.items() if value is not None}
    return changed(
        config,
        model=changed(config.model, **model),
        cameras={name: changed(camera, **given) for name, camera in config.cameras.items()},
        outputs=changed(config.outputs, **outputs),
    )


def refuse_replacing_inputs(config: Config, config_path: Path | None) -> None:
    """Raise if an output would write over an input or another output, or would in time delete an input."""
    outputs = config.outputs
    remotes = filter(None, [outputs.mqtt, outputs.webhook])
    videos = [Path(camera.source.target) for camera in config.cameras.values() if camera.source.kind == "file"]
    certificates = [file for remote in remotes for file in remote.tls_files]
    inputs = [config.model.path, config.model.spec, config_path, *videos, *certificates]
    taken = {Path(file).resolve() for file in inputs if file}
    for path in filter(None, [outputs.json_lines.path if outputs.json_lines else None, outputs.status]):
        if is_media(path.name):
            raise OptionError(f"{path} would put JSON in a picture or video file. Give it a .jsonl name.")
        if path.resolve() in taken:
            raise OptionError(f"The output {path} is also an input or another output. Give it a name of its own.")
        taken.add(path.resolve())
    if outputs.video and outputs.video.folder.resolve() in {video.resolve().parent for video in videos}:
        raise OptionError(f"{outputs.video.folder} holds an input, and its old videos get deleted. Save to another.")


def shard_of(config: Config, number: int, count: int) -> Config:
    """Return the config with only every `count`th camera.

    A camera that is not enabled keeps its place, so that no other moves to another shard and leaves its totals.
    """
    if count > len(config.cameras):
        raise OptionError(f"There are only {len(config.cameras)} cameras for {count} shards. Use fewer.")
    ours = {name: camera for name, camera in list(config.cameras.items())[number - 1 :: count] if camera.enabled}
    if not ours:
        which = f" of shard {number}" if count > 1 else ""
        raise OptionError(f"No camera{which} is enabled, so there is nothing to watch.")
    return changed(config, cameras=ours)
