"""Print the times that `run.py --json` wrote as a Markdown table, and draw their ratios."""

import argparse
import json

from matplotlib import pyplot, ticker
from run import ratio

NAMES = {"jax": "JAX", "inductor": "torch.compile", "torch": "PyTorch", "numpy": "NumPy"}


def print_table(results):
    print("| Workload | lazyframe, µs | Fastest peer | Its µs | Ratio |\n|---|--:|---|--:|--:|")
    for workload, times in results.items():
        peer = min(times.keys() & NAMES, key=lambda name: times[name]["warm"])
        ours, theirs = (times[name]["warm"] * 1e6 for name in ("lazyframe", peer))
        ours, theirs = (f"{x:,.{int(x < 100)}f}" for x in (ours, theirs))
        print(f"| {workload} | {ours} | {NAMES[peer]} | {theirs} | {ratio(times):.2f} |")


def draw(results, path):
    names = sorted(results, key=lambda name: ratio(results[name]))
    figure, axes = pyplot.subplots(figsize=(7, 0.8 + 0.16 * len(names)), layout="constrained")
    axes.barh(names, [ratio(results[name]) - 1 for name in names], left=1)
    axes.set(xscale="log", xlabel="times as fast as the fastest peer", ylim=(-1, len(names)))
    axes.set_xticks([0.5, 1, 2, 5, 10, 20, 50])
    axes.xaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axes.tick_params(axis="y", labelsize=8)
    axes.grid(axis="x", alpha=0.3)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=argparse.FileType())
    parser.add_argument("--chart", help="an image file to write")
    options = parser.parse_args()
    results = json.load(options.times)
    print_table(results)
    if options.chart:
        draw(results, options.chart)
