"""Full-size Mirai from DICOM to risk, beside pydicom, Pillow and eager float32 on these cores."""

import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pydicom
import torch
from PIL import Image
from predict import make_archive
from timing import DATA, command, precisions, scratch, timed

from mammokit import api
from mammokit.models.batch import Batch

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from mirai_files import read_parity, write_release

SLOTS = ("LCC", "LMLO", "RCC", "RMLO")


def plain_image(path):
    dataset = pydicom.dcmread(path)
    pixels = dataset.pixel_array.astype(float)
    pixels = -pixels if dataset.PhotometricInterpretation == "MONOCHROME1" else pixels
    words = ((pixels - pixels.min()) / np.ptp(pixels) * 65535).astype(np.int32)
    image = np.asarray(Image.fromarray(words).resize((1664, 2048), Image.Resampling.BILINEAR))
    image = image[:, ::-1] if image[:, :416].sum() > image[:, -416:].sum() else image
    return dataset.ImageLaterality + dataset.ViewPosition, (image - 7047.99) / 12005.5


def plain_loop(model, archive):
    network = deepcopy(model.network).to(memory_format=torch.contiguous_format)
    trunk, risks = network.encoder.backbone, []
    trunk.conv1.weight.data = trunk.conv1.weight.data.repeat(1, 3, 1, 1) / 3  # as Mirai has it
    batch = Batch(None, torch.arange(4).view(1, 1, 2, 2), None, None)
    for folder in sorted({path.parent for path in archive.rglob("*.dcm")}):
        images = dict(map(plain_image, folder.iterdir()))
        pixels = torch.tensor(np.stack([images[slot] for slot in SLOTS]), dtype=torch.float32)
        with torch.no_grad():
            features = trunk(pixels[:, None].repeat(1, 3, 1, 1)).amax(dim=(2, 3))
            logits = network.head(features, batch)["logits"][0]
        published = model.description.calibration[0]
        raw = (logits[0] + logits[1:].relu().cumsum(0)).sigmoid().numpy()
        risks.append(1 / (1 + np.exp(-(published["slopes"] * raw + published["intercepts"]))))
    return np.array(risks)


def phantoms(women):
    return api.simulate(scratch(), women=women, visits=1, height=3328) / "images"


def main():
    folder = scratch()
    release = write_release(scratch(), read_parity(DATA))
    model = api.import_mirai(release, out=folder, allow_unknown=True)
    exams = {
        "Real, JPEG 2000, 2776 × 2082": lambda count: make_archive("10011", count),
        "Phantom, uncompressed, 3328 × 2662": phantoms,
    }
    print("| Exam | Precision | Plain loop | `predict` | Ratio | Largest relative difference |")
    for name, make in exams.items():
        few, many = make(2), make(8)
        plain_loop(model, make(1))
        loop, expected = timed(plain_loop, model, few)
        for precision in precisions():
            timed(api.predict, model, few, precision=precision)
            ours, table = timed(api.predict, model, many, precision=precision)
            risks = table.sort_values("patient_id").filter(like="risk_").dropna().to_numpy()
            ours, difference = ours / len(risks), np.abs(risks[:2] / expected - 1).max()
            print(
                f"| {name} | {precision} | {loop / 2:.1f} s | {ours:.1f} s | "
                f"{loop / 2 / ours:.1f} | {difference:.0e} |"
            )
    for count in (1, 10, 64):  # With the last, `auto` tries bfloat16.
        arguments = folder, make_archive("10011", count), "--out", scratch() / "out.csv"
        seconds, memory = command("predict", *arguments, memory=True)
        print(f"The command, start-up included, on {count} exams: {seconds:.1f} s, {memory:.2f} GB")


if __name__ == "__main__":
    main()
