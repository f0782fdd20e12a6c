"""Each command from a cold start, and its Python call, on a small and a large input."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
from PIL import Image
from scipy.special import softmax
from sklearn.metrics import accuracy_score, cohen_kappa_score, roc_auc_score
from timing import DATA, command, scratch, timed

from mammokit import api

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from mirai_files import read_parity, write_release

WOMEN = 100, 1000
BRIEF = {"preset": "small", "epochs": 1}


def both(name, *arguments, **options):
    """The command's seconds, the call's seconds, and the command's peak memory."""
    words = [name.removesuffix("_dataset").replace("_", "-"), *arguments]
    for key, value in options.items():
        if key == "settings":
            words += [word for pair in value.items() for word in ("--set", "{}={}".format(*pair))]
        else:
            words += [f"--{key.replace('_', '-')}", *[value] * (value is not True)]
    seconds, memory = command(*words, memory=True)
    again = options | {"force": True} if "out" in options or name == "split" else options
    return seconds, timed(getattr(api, name), *arguments, **again)[0], memory


def flow(women):
    """By command. The women are phantoms with up to three visits, of four 96-row images each."""
    at = scratch().joinpath
    archive, cohort, model, scores = at("archive"), at("cohort"), at("model"), at("scores.csv")
    yield "simulate", both("simulate", archive, women=women, visits=3, height=96)
    yield "index", both("index", archive / "images", out=at("indexed"))
    yield "import embed", both("import_dataset", "embed", archive, out=cohort)
    yield "label", both("label", cohort)
    yield "split", both("split", cohort)
    yield "export", both("export", cohort, "images", out=at("images.csv"))
    yield "train density", both("train", "density", cohort, out=model, settings=BRIEF)
    yield "adapt", both("adapt", model, cohort, out=at("adapted"))
    yield "embed", both("embed", at("adapted"), cohort)
    yield "predict", both("predict", at("adapted"), cohort, out=at("density.csv"))
    exams = api.export(cohort, "exams")[["patient_id", "exam_id"]]
    exams.assign(score=np.random.default_rng(0).random(len(exams))).to_csv(scores, index=False)
    yield "audit", both("audit", scores, cohort=cohort, out=at("audit"))
    yield (
        "study subgroup-audit",
        both("study", "subgroup-audit", cohort, scores=scores, out=at("s")),
    )
    api.train("mammoregnet", cohort, out=at("aligner"), settings=BRIEF | {"samples_per_epoch": 16})
    pair = sorted(archive.rglob("*-L-CC.dcm"))[:2]
    yield "register", both("register", at("aligner"), *pair, out=at("aligned"))


def show(work, figures, baseline=None):
    seconds, call, memory = figures
    compared = (
        f"{baseline:.1f} s | {baseline / seconds:.1f}, {baseline / call:.1f}" if baseline else "|"
    )
    print(f"| {work} | {seconds:.1f} s | {call:.2f} s | {memory:.1f} GB | {compared} |", flush=True)


def render(path, out):
    dataset = pydicom.dcmread(path)
    Image.fromarray(
        pydicom.pixels.apply_voi_lut(dataset.pixel_array, dataset).astype(np.uint16)
    ).save(out)


def predictions(exams):
    random = np.random.default_rng(0)
    truth = random.choice(4, exams, p=[0.1, 0.45, 0.37, 0.08])
    seen = truth + random.normal(0, 0.45, exams)
    table = pd.DataFrame(
        softmax(-2 * (seen[:, None] - np.arange(4)) ** 2, axis=1),
        columns=[f"p_{c}" for c in "abcd"],
    )
    women = random.integers(exams // 3, size=exams)
    return table.assign(patient_id=women, reader=truth + 1, room=women % 5)


def bootstrap_loop(table, resamples):
    """Three of the audit's seven metrics, for the whole table only."""
    truth, probabilities = table["reader"].to_numpy() - 1, table.iloc[:, :4].to_numpy()
    for rows in np.random.default_rng(0).integers(len(table), size=(resamples, len(table))):
        accuracy_score(truth[rows], probabilities[rows].argmax(axis=1))
        cohen_kappa_score(truth[rows], probabilities[rows].argmax(axis=1), weights="linear")
        roc_auc_score(truth[rows], probabilities[rows], multi_class="ovr")


def main():
    list(flow(30))  # Every call's imports are then done.
    print("| Command | " + " | ".join(f"{each:,} women" for each in WOMEN) + " | Peak memory |")
    for (name, small), (_, large) in zip(*map(flow, WOMEN), strict=True):
        cells = " | ".join(f"{seconds:.1f} s, {call:.2f} s" for seconds, call, _ in (small, large))
        print(f"| `{name}` | {cells} | {large[2]:.1f} GB |", flush=True)

    print("\n| Work | Command | Call | Peak memory | Baseline | Ratios |")
    print(f"| `--help` | {min(command('--help')[0] for _ in range(5)):.2f} s |")
    show("`doctor`", both("doctor"))
    release = write_release(scratch(), read_parity(DATA))
    show("`import-mirai`", both("import_mirai", release, out=scratch(), allow_unknown=True))
    table = DATA / "tables/rsna"
    show("`import rsna`, 54,706 rows", both("import_dataset", "rsna", table, out=scratch()))
    path = DATA / "dicom/rsna/train_images/10006/462822612.dcm"
    plain = timed(render, path, scratch() / "a.png")[0]
    show("`render`, 26 million pixels", both("render", path, out=scratch() / "a.png"), plain)
    for exams in (13_000, 130_000):
        table, path = predictions(exams), scratch() / "table.csv"
        table.to_csv(path, index=False)
        ours = both("audit", path, truth="reader", by="room", out=scratch())
        show(f"`audit` of density, {exams:,} exams", ours, timed(bootstrap_loop, table, 40)[0] * 50)


if __name__ == "__main__":
    main()
