"""The models that use priors, at the papers' sizes, beside plain loops on the same cores."""

from copy import deepcopy

import numpy as np
import pydicom
import torch
from pydicom.pixels import apply_voi_lut
from timing import command, precisions, scratch, timed

from mammokit import api
from mammokit.cohort.cohort import open_cohort
from mammokit.cohort.samples import build_samples
from mammokit.imaging.frame import Frame
from mammokit.inference.features import FeatureSource
from mammokit.inference.images import PixelSource
from mammokit.models.batch import make_batch
from mammokit.models.model import load_model
from mammokit.training.examples import load_examples
from mammokit.training.recipe import load_recipe
from mammokit.training.starting import untrained
from mammokit.training.trainer import Trainer

CPU = torch.device("cpu")


def phantoms(women, visits, height):
    archive = api.simulate(scratch(), women=women, visits=visits, scenario="mixed", height=height)
    cohort = api.import_dataset("embed", archive, out=scratch())
    api.label(cohort)
    return cohort


def decoder(cohort, samples, preprocessing):
    paths = cohort.paths(samples.images)

    def decode(row):
        dataset = pydicom.dcmread(paths[row])
        pixels = apply_voi_lut(dataset.pixel_array, dataset) / (2**dataset.BitsStored - 1)
        pixels = 1 - pixels if dataset.PhotometricInterpretation == "MONOCHROME1" else pixels
        return preprocessing.apply(Frame(pixels.astype(np.float32))).pixels

    return decode


def per_second(recipe, cohort, samples, encoded):
    """Our trainer's samples a second once the store is full, and the seconds to fill it."""
    settings = {"samples_per_epoch": samples, "class_shares": None, "fewest_visits": None}
    recipe = recipe.override(settings)
    model = untrained(recipe, {}, cohort)
    source = FeatureSource(model, None) if encoded else PixelSource(recipe.preprocessing, None)
    filling, examples = timed(
        load_examples, recipe, cohort, source, "train", samples, empty_cache=False
    )
    trainer = Trainer(recipe, model.network, examples, examples, encoded)
    trainer._train_epoch(1)
    trainer.state["step"] = 0
    seconds = timed(trainer._train_epoch, 2, empty_cache=False)[0]
    return trainer.epoch_size / seconds, filling / len(examples.samples.images)


def plain_per_second(recipe, cohort, samples):
    """Float32, and pydicom on every image at every step."""
    network = recipe.build(for_training=False).train()
    optimiser = torch.optim.AdamW(
        [weight for weight in network.parameters() if weight.requires_grad]
    )
    built = build_samples(cohort, recipe.inputs)
    decode = decoder(cohort, built, recipe.preprocessing)

    def epoch():
        for rows in np.arange(samples).reshape(-1, recipe.training.batch_size):
            batch = make_batch(built, rows, decode, CPU)
            features = network.encode(recipe.augmentation.apply(batch.images))
            network.head(features, batch)["logits"].square().mean().backward()
            optimiser.step()

    return samples / timed(epoch, empty_cache=False)[0]


def longimam():
    cohort = timed(phantoms, 12, 4, 2294)[1]
    print("| Work | mammokit, a second | Baseline | Ratio |")
    first = load_recipe("longimam-step1")
    ours, plain = per_second(first, cohort, 16, False)[0], plain_per_second(first, cohort, 16)
    print(
        f"| Step 1, against decoding each epoch | {ours:.2f} | {plain:.2f} | {ours / plain:.1f} |"
    )
    second = load_recipe("longimam", {"preset": "2P1C"})
    (stored, encoding), (again, _) = (per_second(second, cohort, 8, each) for each in (True, False))
    print(f"| Step 2, against encoding anew | {stored:.0f} | {again:.2f} | {stored / again:.0f} |")
    print(f"Encoding an image once takes {encoding:.3f} s.")


def plain_risks(model, cohort):
    network = deepcopy(model.network).to(memory_format=torch.contiguous_format)
    samples = build_samples(cohort, model.description.inputs)
    decode = decoder(cohort, samples, model.description.preprocessing)
    with torch.no_grad():
        for row in range(len(samples)):
            batch = make_batch(samples, np.array([row]), decode, CPU)
            network.head(network.encode(batch.images), batch)


def lmv_net():
    everyone = phantoms(2, 3, 2294)
    visits = everyone.exams.query("purpose == 'screening'")["patient_id"].value_counts()
    cohort = open_cohort(everyone).of_women(visits.index[:1])
    recipe = load_recipe("lmv-net", {"pretrained": False})
    untrained(recipe, {}, cohort).described(needs_adaptation=True).save(folder := scratch())
    model, breasts = load_model(folder), len(build_samples(cohort, recipe.inputs))
    first = cohort.of_exams(cohort.exams.query("purpose == 'screening'")["exam_id"][:2])
    plain = timed(plain_risks, model, first)[0] / len(build_samples(first, recipe.inputs))
    print(f"LMV-Net, a breast, over {visits.iloc[0]} visits. The plain loop: {plain:.1f} s")
    scores = []
    for precision in precisions():
        timed(api.predict, model, first, precision=precision)
        seconds, table = timed(api.predict, model, cohort, precision=precision)
        scores.append(table["score"])
        print(
            f"{precision}: {seconds / breasts:.1f} s, {plain * breasts / seconds:.1f} times; "
            f"scores within {(scores[-1] / scores[0] - 1).abs().max():.2%} of float32's"
        )
    images = cohort.root / "images" / visits.index[0]
    seconds, memory = command("predict", folder, images, "--out", scratch() / "a.csv", memory=True)
    print(f"The command, on {breasts} breasts: {seconds:.0f} s, {memory:.1f} GB")


if __name__ == "__main__":
    longimam()
    lmv_net()
