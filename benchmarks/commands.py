"""The other commands, from a cold start, on a small and a large input."""

import numpy as np
import pandas as pd
import pydicom
from PIL import Image
from scipy.special import softmax
from sklearn.metrics import accuracy_score, cohen_kappa_score, roc_auc_score
from timing import DATA, command, scratch, timed


def show(work, seconds, baseline=None):
    compared = (
        f"{baseline[1]:.1f} s, {baseline[0]} | {baseline[1] / seconds:.1f}" if baseline else " | "
    )
    print(f"| {work} | {seconds:.2f} s | {compared} |", flush=True)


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
    print("| Work | mammokit | Baseline | Ratio |\n|---|---|---|---|")
    show("`--help`", min(command("--help")[0] for _ in range(5)))
    cohort = scratch() / "cohort"
    for women in (250, 2500):
        archive = scratch() / "archive"
        show(
            f"`simulate`, {4 * women:,} small images",
            command("simulate", archive, "--women", women, "--visits", 1, "--height", 96)[0],
        )
    show(
        "`import rsna`, 54,706 rows",
        command("import", "rsna", DATA / "tables/rsna", "--out", cohort)[0],
    )
    show("`split`, 11,913 women", command("split", cohort)[0])
    show(
        "`export`, 54,706 rows to CSV",
        command("export", cohort, "images", "--out", scratch() / "a.csv")[0],
    )
    path = DATA / "dicom/rsna/train_images/10006/462822612.dcm"
    baseline = "pydicom and Pillow, already imported", timed(render, path, scratch() / "a.png")[0]
    show(
        "`render`, 26 million pixels",
        command("render", path, "--out", scratch() / "a.png")[0],
        baseline,
    )
    for exams in (13_000, 130_000):
        table, path = predictions(exams), scratch() / "table.csv"
        table.to_csv(path, index=False)
        baseline = (
            "a scikit-learn loop, scaled from 40 resamples",
            timed(bootstrap_loop, table, 40)[0] * 50,
        )
        seconds = command("audit", path, "--truth", "reader", "--by", "room", "--out", scratch())[0]
        show(f"`audit`, {exams:,} exams, 5 groups", seconds, baseline)


if __name__ == "__main__":
    main()
