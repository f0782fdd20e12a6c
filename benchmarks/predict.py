"""`predict` on real JPEG 2000 DICOM files, beside a plain loop on the same cores."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pydicom
from pydicom.pixels import apply_voi_lut
from timing import DATA, command, scratch, timed

from mammokit import api
from mammokit.imaging.frame import Frame

PROBABILITIES = ["p_a", "p_b", "p_c", "p_d"]
EXAMS = 80  # enough for `auto` to try bfloat16
WOMEN = {"10011": "2776 × 2082, four views", "10006": "5355 × 4915, three views"}


def make_archive(woman, exams):
    """Copies of one woman's exam under other ids, so that no file is answered from the cache."""
    folder = scratch()
    rows = pd.read_csv(DATA / "dicom/rsna/train.csv", dtype=str).query("patient_id == @woman")
    for row in rows.itertuples():
        dataset = pydicom.dcmread(DATA / f"dicom/rsna/train_images/{woman}/{row.image_id}.dcm")
        dataset.ViewPosition = row.view
        for exam in range(exams):
            dataset.PatientID, dataset.StudyInstanceUID = f"w{exam}", f"2.25.{exam + 1}"
            (folder / str(exam)).mkdir(exist_ok=True)
            dataset.save_as(folder / str(exam) / f"{row.image_id}.dcm")
    return folder


def plain_pixels(path, preprocessing):
    dataset = pydicom.dcmread(path)
    pixels = apply_voi_lut(dataset.pixel_array, dataset) / (2**dataset.BitsStored - 1)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        pixels = 1 - pixels
    return preprocessing.apply(Frame(pixels.astype(np.float32))).pixels


def plain_loop(model, archive, each=map):
    import torch

    load = partial(plain_pixels, preprocessing=model.description.preprocessing)
    network, exams = model.network.to(memory_format=torch.contiguous_format), []
    for folder in sorted(archive.iterdir()):
        pixels = torch.from_numpy(np.stack(list(each(load, sorted(folder.iterdir())))))
        with torch.no_grad():
            exams.append(network.last_layer(network.encode(pixels)).softmax(1).mean(0).numpy())
    return np.array(exams)


def make_models(site):
    """The built-in model, adapted; and the paper's network, briefly trained on real images."""
    folder = scratch()
    adapted = api.adapt("density-base", site, max_images=500, out=folder / "density-base")
    brief = {"epochs": 1, "samples_per_epoch": 16, "batch_size": 8, "validation_samples": 8}
    api.train("density", site, out=folder / "untuned", settings=brief)
    # Its speed does not depend on its weights, but its agreement does: give it a real last layer.
    resnet = api.adapt(
        folder / "untuned", site, method="last-layer", max_images=100, out=folder / "density"
    )
    return {folder / "density-base": adapted, folder / "density": resnet}


def show_spread(site, archives):
    """The difference depends on the adapted last layer, so try several."""
    for woman, archive in archives.items():
        differences = []
        for seed, images in enumerate((100, 200, 300, 400, 500)):
            model = api.adapt("density-base", site, max_images=images, seed=seed, out=scratch())
            ours = api.predict(model, archive)[PROBABILITIES].to_numpy()
            differences.append(f"{np.abs(ours - plain_loop(model, archive)).max():.4f}")
        print(f"{WOMEN[woman]}, adapted on 100 to 500 images: {', '.join(differences)}")


def main():
    site = api.import_dataset("manifest", DATA / "rsna-640", out=scratch())
    models = timed(make_models, site)[1]
    show_spread(site, {woman: make_archive(woman, 1) for woman in WOMEN})
    print(
        "| Model | Exam | Plain loop | Loop, 2 decoders | `predict` | Ratios | Largest difference |"
    )
    print("|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for woman, shape in WOMEN.items():
            one, few, many = (make_archive(woman, exams) for exams in (1, 3, EXAMS))
            for folder, model in models.items():
                plain_loop(model, one, pool.map)
                loop, expected = timed(plain_loop, model, few)
                pooled, _ = timed(plain_loop, model, few, pool.map)
                timed(api.predict, folder, one)
                ours, table = timed(api.predict, folder, many)
                loop, pooled, ours = loop / 3, pooled / 3, ours / EXAMS
                difference = np.abs(table[PROBABILITIES].to_numpy() - expected[0]).max()
                print(
                    f"| `{folder.name}` | {shape} | {loop:.2f} s | {pooled:.2f} s | {ours:.2f} s | "
                    f"{loop / ours:.1f}, {pooled / ours:.1f} | {difference:.4f} |"
                )
    for exams in (1, 100):
        arguments = next(iter(models)), make_archive("10011", exams), "--out", scratch() / "out.csv"
        seconds, memory = command("predict", *arguments, memory=True)
        print(f"The command, start-up included, on {exams} exams: {seconds:.1f} s, {memory:.1f} GB")


if __name__ == "__main__":
    main()
