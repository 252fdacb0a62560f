"""Write train.csv: 600 points of sqrt(1.23 x) on [0, 10], with Gaussian noise of 10% of y's standard deviation."""

import argparse
import math
import random
import statistics
from pathlib import Path


def measurements(seed: int) -> str:
    """The text of the CSV file."""
    rng = random.Random(seed)
    xs = [round(rng.uniform(0, 10), 6) for _ in range(600)]
    ys = [math.sqrt(1.23 * x) for x in xs]
    noise = 0.1 * statistics.pstdev(ys)
    return "x,y\n" + "".join(f"{x:.6f},{rng.gauss(y, noise):.6f}\n" for x, y in zip(xs, ys, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("train.csv"))
    options = parser.parse_args()
    options.out.write_text(measurements(options.seed), encoding="utf-8")
