"""Tomosynthesis at the paper's size: frames to features, memory, and heads from stored features."""

import sys
import threading
import time

import cv2
import numpy as np
import pandas as pd
import psutil
import pydicom
import timm
import torch
from pydicom.pixels import apply_voi_lut
from timing import command, precisions, scratch, timed

from mammokit import api
from mammokit.core.cache import Journal
from mammokit.core.hashing import file_state, fingerprint
from mammokit.inference.features import FeatureSource
from mammokit.studies.bench import Bench
from mammokit.studies.dbt_risk.variants import VARIANTS
from mammokit.training.encoders import open_encoder
from mammokit.training.recipe import load_recipe

HEIGHT = 2457  # The width is then 1965.


def exam(slices, height=HEIGHT):
    options = {"kinds": ["tomosynthesis"], "height": height, "slices": slices, "site": "north"}
    archive = api.simulate(scratch(), women=1, visits=1, seed=1, **options)
    return api.index(archive / "images", out=scratch())


def plain_features(backbone, path):
    """As the paper's code does: every frame in eager float32, and all their tokens stacked."""
    dataset = pydicom.dcmread(path)
    window = dataset.SharedFunctionalGroupsSequence[0].FrameVOILUTSequence[0]
    dataset.WindowCenter, dataset.WindowWidth = window.WindowCenter, window.WindowWidth
    tokens = []
    for frame in dataset.pixel_array:
        pixels = apply_voi_lut(frame, dataset).astype(np.float32) / (2**dataset.BitsStored - 1)
        x = torch.from_numpy(cv2.resize(pixels, (518, 518), interpolation=cv2.INTER_AREA))
        with torch.inference_mode():
            tokens.append(backbone.forward_features(x.expand(1, 3, -1, -1))[0, 1:])
    tokens = torch.cat(tokens)
    return torch.cat([tokens.mean(0), tokens.std(0), tokens.amin(0), tokens.amax(0)])


def features():
    cohort = exam(slices=8)
    model, _ = open_encoder("dbt-risk", {}, cohort, (), "float32", None)
    backbone = timm.create_model(model.description.architecture.backbone, pretrained=True).eval()
    paths = cohort.paths(cohort.images.query("kind == 'tomosynthesis'").head(2))
    plain, theirs = timed(lambda: torch.stack([plain_features(backbone, path) for path in paths]))
    for precision in precisions():
        options = {"precision": precision, "out": scratch() / "a.parquet", "force": True}
        timed(api.embed, model, exam(slices=4, height=64), **options)  # It is compiled once.
        seconds, table = timed(api.embed, model, cohort, **options)
        ours = torch.tensor(table.head(2).filter(like="feature_").to_numpy()[:, : theirs.shape[1]])
        print(
            f"A frame in {precision}: {seconds / 32:.2f} s against {plain / 16:.2f}, "
            f"{2 * plain / seconds:.2f} times; "
            f"cosine {torch.cosine_similarity(ours, theirs).min():.5f}"
        )


def risks():
    """Heads that learned from float32 features of the small preset's DINOv2, given bfloat16."""
    volumes = {"kinds": ["tomosynthesis"], "imaged": 1, "height": 256, "slices": 4}
    archive = api.simulate(scratch(), women=400, scenario="lesion", **volumes)
    cohort = api.import_dataset("embed", archive, out=scratch()).folder
    api.label(cohort)
    api.split(cohort, validation=0.25, test=0.25)
    papers = {"normalise": False, "standardise": False, "weight_decay": 1e-4}
    for name, own in {"The paper's head": papers, "Standardised": {}}.items():
        settings = {"preset": "small", "precision": "float32"} | own
        model = timed(api.train, "dbt-risk", cohort, out=scratch(), settings=settings)[1]
        exact, fast = (
            api.predict(model, cohort, split="test", precision=each).filter(like="risk_").dropna()
            for each in ("float32", "bfloat16")
        )
        moved = (fast / exact - 1).abs().max(axis=1)
        print(f"{name}: {len(moved)} exams move by {moved.median():.2%}, at most {moved.max():.2%}")


def memory():
    for slices in (70, 140):
        seconds, peak = command("embed", "dbt-risk", exam(slices).folder, memory=True)
        print(f"Four volumes of {slices} frames: {seconds:.0f} s, {peak:.2f} GB", flush=True)


def stored_programme(exams, model):
    """A programme's tables. Its volumes exist only as made-up features, with a weak signal."""
    archive = api.simulate(scratch(), women=round(exams / 4.1), images=False)
    cohort = api.import_dataset("embed", archive, out=scratch())
    labels = api.label(cohort).set_index("exam_id").dropna(subset="event")
    small = exam(slices=4, height=64).images
    views = small[small["kind"].isin(["tomosynthesis"])]
    views = views.drop(columns=["patient_id", "exam_id", "file_mark"])
    images = labels.reset_index()[["patient_id", "exam_id"]].merge(views, how="cross")
    images["path"] = images["image_id"] = images["exam_id"] + images["side"] + images["view"]
    cohort = cohort.with_table("images", images)
    keys = [fingerprint(name) for name in images["image_id"]]
    Journal("hashes").put(dict(zip(map(file_state, cohort.paths(images)), keys, strict=True)))
    random, store = np.random.default_rng(0), FeatureSource(model, None).store
    signal = 0.01 * random.standard_normal(8 * 768, np.float32)
    is_case = labels["event"].to_numpy(np.float32).repeat(4)
    for rows in np.array_split(np.arange(len(keys)), len(keys) // 1500):
        features = random.random((len(rows), len(signal)), np.float32) - np.float32(0.5)
        features += is_case[rows, None] * signal / 2
        store.put({keys[row]: each for row, each in zip(rows, features, strict=True)})
    return cohort


def heads(exams=160_000):
    settings = {"pretrained": False, "precision": "float32"}
    model, _ = open_encoder("dbt-risk", settings, exam(slices=4, height=64), (), "auto", None)
    cohort = timed(stored_programme, int(exams), model)[1]
    bench, peaks = Bench(cohort, scratch(), None), [0]
    bench.settle_split(0.15, 0.15, 0)

    def watch():
        while True:
            memory = psutil.Process().memory_info()
            peaks.append(memory.rss - memory.shared)  # Mapped files are the system's to drop.
            time.sleep(1)

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    for name, (token, statistics, _) in VARIANTS.items():
        own = settings | {"token": token, "statistics": statistics}
        bench.add(name, load_recipe("dbt-risk", own))
        bench.model(name)
        epochs = len(pd.read_csv(bench.folder / "models" / name / "training.csv"))
        print(f"{name}: {epochs} epochs in {bench.costs[name]['seconds']:.0f} s")
    print(
        f"Six heads on {len(cohort.images) // 4:,} exams: {time.perf_counter() - began:.0f} s, "
        f"{max(peaks) / 1e9:.1f} GB beside the mapped features"
    )


PARTS = {"features": features, "risks": risks, "memory": memory, "heads": heads}

if __name__ == "__main__":
    for part in sys.argv[1:2] or PARTS:
        PARTS[part](*sys.argv[2:])
