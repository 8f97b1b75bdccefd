"""Times each command, route, tool and library call on a small input, and on ones 10 and 100 times as large.

scripts/bench wide [SCENE...]

Each line has the time, the processor time and the peak memory at the three sizes. Growth compares the processor time
of the last two, so work in proportion to its input shows 10 at most. The last two columns are for the largest size.
They give another session's worst step meanwhile, and a bare fsync's worst time, as multiples of a usual step.
"""

from __future__ import annotations

import gc
import logging
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from scenes import libraries, logs, projects, resources, sessions, tools
from scenes.bench import Bench, Figures, Scene

SCENES = [scene for module in (logs, sessions, resources, projects, tools, libraries) for scene in module.SCENES]
MOST_GROWTH = 15
MOST_STALL = 20
# Growth from less than this is noise.
LEAST_CPU_MS = 5


def play(scene: Scene, size: int) -> dict[str, Figures]:
    with tempfile.TemporaryDirectory() as root, closing(Bench(Path(root))) as bench:
        scene.play(bench, size)
        return bench.figures


def line(case: str, figures: list[Figures]) -> str:
    middle, largest = figures[1:]
    growth = largest.cpu_ms / max(middle.cpu_ms, LEAST_CPU_MS)
    columns = [[it.wall_ms for it in figures], [it.cpu_ms for it in figures], [it.peak_mb for it in figures]]
    shown = " |".join("".join(f"{number:6.0f}" for number in column) for column in columns)
    misses = ["GROWS"] * (growth > MOST_GROWTH) + ["STALLS"] * (largest.stall > MOST_STALL)
    ratios = "".join(f"{ratio:7.1f}" for ratio in (growth, largest.stall, largest.disk_stall))
    return f"  {case:44}{shown} |{ratios}  {' '.join(misses)}".rstrip()


def main() -> None:
    by_name = {scene.play.__name__: scene for scene in SCENES}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"there is no scene {min(unknown)}; there are {', '.join(by_name)}")
    # A pause of the model's would count as the runtime's.
    gc.disable()
    # The model would complain of each request that the end of a scene cuts off.
    logging.getLogger("aiohttp.server").disabled = True
    print(f"{'':46}{'ms':>18} |{'ms of processor':>18} |{'MB':>18} | growth  other   disk")
    for name in sys.argv[1:] or by_name:
        scene = by_name[name]
        print(f"{name}: up to {scene.largest:,} {scene.unit}", flush=True)
        rounds = [play(scene, scene.largest // share) for share in (100, 10, 1)]
        for case in rounds[0]:
            print(line(case, [figures[case] for figures in rounds]), flush=True)
        gc.collect()


if __name__ == "__main__":
    main()
