"""Time skcrf.torch.CRF beside pytorch-crf, on one thread: a training step, and decode.

    python tests/benchmarks/torch_layer.py [--device cuda] [--seconds 2]

A step is the loss and its backward pass, in float32. Each figure is the median of its repeats. The clock
is the process's CPU time on a CPU, and the wall's on another device.
"""

import argparse
import statistics
import time
from functools import partial

import torch
import torchcrf

import skcrf.torch

SHAPES = [(32, 128, 9), (32, 128, 37), (16, 256, 133)]


def step(layer, emissions, tags, mask):
    layer.zero_grad()
    emissions.grad = None
    loss = -layer(emissions, tags, mask)
    loss.backward()
    return layer.transitions.grad[0, 0].item()  # which waits for the device


@torch.no_grad()
def decode(layer, emissions, tags, mask):
    return layer.decode(emissions, mask)


def milliseconds(task, clock, seconds):
    task()
    times = []
    while len(times) < 3 or sum(times) < seconds:
        start = clock()
        task()
        times.append(clock() - start)
    return 1000 * statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=2, help="how long to repeat each measurement")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.device == "cpu" else time.perf_counter
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print("| Sequences × tokens × labels | Task | pytorch-crf, ms | skcrf, ms | Times as fast |")
    print("|---|---|--:|--:|--:|")
    for shape in SHAPES:
        with torch.device(arguments.device):
            theirs, ours = (package.CRF(shape[2], batch_first=True) for package in (torchcrf, skcrf.torch))
            emissions, tags = torch.randn(shape, requires_grad=True), torch.randint(shape[2], shape[:2])
            mask = torch.ones(shape[:2], dtype=torch.bool)
        ours.load_state_dict(theirs.state_dict())
        for task in step, decode:
            slow, fast = (
                milliseconds(partial(task, layer, emissions, tags, mask), clock, arguments.seconds)
                for layer in (theirs, ours)
            )
            size = " × ".join(map(str, shape))
            print(f"| {size} | {task.__name__} | {slow:.1f} | {fast:.2f} | {slow / fast:.0f} |", flush=True)


if __name__ == "__main__":
    main()
