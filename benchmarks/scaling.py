"""Time and peak memory at one size and at ten times that size.

An argument scales all the sizes: `scaling.py 0.01` is a quick trial.
"""

import sys

import made_up
from audit import screens
from predict import make_archive
from timing import command, scratch


def index(files):
    return "index", made_up.archive(scratch(), files), "--out", scratch()


def predict(exams):
    return "predict", "density-base", make_archive("10011", exams), "--out", scratch() / "a.csv"


def audit(exams):
    screens(exams).to_csv(path := scratch() / "table.csv", index=False)
    options = "--score", "score", "--label", "cancer", "--threshold", 0.1, "--by", "race"
    return "audit", path, *options, "--out", scratch()


WORK = {
    "`index`, files": (index, 10_000),
    "`predict density-base`, exams": (predict, 64),
    "`audit`, exams": (audit, 100_000),
}


def main(scale):
    print("| Work | Sizes | Time | Ratio | Peak memory |\n" + "|---" * 5 + "|")
    for work, (arguments, size) in WORK.items():
        size = max(1, round(size * scale))
        (short, low), (long, high) = (
            command(*arguments(n), memory=True) for n in (size, 10 * size)
        )
        print(
            f"| {work} | {size:,} and {10 * size:,} | {short:.1f} and {long:.1f} s | "
            f"{long / short:.1f} | {low:.2f} and {high:.2f} GB |",
            flush=True,
        )


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1)
