"""Train the bundled segmenter from scratch on generated scenes, on one CPU core."""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
import torch

from crops import random_crop, training_scene
from foveate.demo.conveyor import NAMES, Scene
from loss import losses
from network import Segmenter

WEIGHTS = Path(__file__).with_name("conveyor-seg.pt")
FIRST_TRAINING_SEED = 1_000_000  # far from the small seeds that the demo, the tests and scoring use

_BATCH_SIZE = 8
_PEAK_LEARNING_RATE = 4e-3
_WARMUP_STEPS = 150
_REPORT_EVERY = 100


def train(scenes: list[Scene], steps: int) -> Segmenter:
    """Fit a new network to random crops of `scenes`."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = Segmenter(len(NAMES)).to(memory_format=torch.channels_last)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 0.05},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, lr=_PEAK_LEARNING_RATE, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / _WARMUP_STEPS, 1 - step / steps)
    )

    started = time.monotonic()
    recent = torch.zeros(3)  # the mean of each loss since the last report
    for step in range(1, steps + 1):
        crops = [random_crop(scenes[index], rng) for index in rng.integers(len(scenes), size=_BATCH_SIZE)]
        images = torch.stack([crop.image for crop in crops]).contiguous(memory_format=torch.channels_last)
        terms = losses(model.heads(images), crops)
        optimiser.zero_grad()
        torch.autograd.backward(terms.sum())
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimiser.step()
        schedule.step()

        recent += terms.detach() / _REPORT_EVERY
        if step % _REPORT_EVERY == 0:
            report = "class {:.3f}  box {:.3f}  mask {:.3f}".format(*recent.tolist())
            print(f"step {step}/{steps}  {report}  {time.monotonic() - started:.0f} s", flush=True)
            recent.zero_()
    return model


def main() -> None:
    """Generate the scenes, train, and save the weights in FP16."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=2000, help="how many to generate and hold in memory")
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    scenes = [training_scene(FIRST_TRAINING_SEED + index) for index in range(arguments.scenes)]
    state = train(scenes, arguments.steps).state_dict()
    halved = {name: value.half().contiguous() if value.is_floating_point() else value for name, value in state.items()}
    torch.save(halved, arguments.output)


if __name__ == "__main__":
    main()
