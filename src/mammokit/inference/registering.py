"""One prior aligned with one current image, in the current file's own pixels."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional

from mammokit.core.errors import MammokitError, UnusableError
from mammokit.core.output import write_json
from mammokit.dicom.header import read_header
from mammokit.imaging.breast import with_dark_air
from mammokit.imaging.files import read_frame, write_png
from mammokit.imaging.frame import Frame, Pixels
from mammokit.imaging.overlays import Panel, write_sheet
from mammokit.inference import runtime
from mammokit.inference.features import PHANTOM_MODEL
from mammokit.models.model import Model
from mammokit.models.registration import fields


def register(model: Model, prior: Path, current: Path, folder: Path) -> dict[str, float]:
    network, device = model.registration, runtime.place(model.members[0])
    (then, seen_then), (now, seen_now) = (_load(model, path) for path in (prior, current))
    _check_pair(model, prior, current)
    pair = torch.tensor(np.stack([seen_now.pixels, seen_then.pixels]), device=device)[:, None]
    with torch.no_grad():
        small = functional.interpolate(pair, network.size, mode="bilinear", antialias=True)
        field = fields.resized(network(small[:1], small[1:])[1], seen_now.size)
        moved = fields.warp(pair[1:], field)
        figures = {
            "correlation_before": fields.correlation(pair[:1], pair[1:]).item(),
            "correlation": fields.correlation(pair[:1], moved).item(),
            "folded": (fields.determinant(field) <= 0).float().mean().item(),
        }

    # From the current file to its frame, along the field, and from the prior's frame to its file.
    points = seen_now.transform.from_source(np.indices(now.size, "f").transpose(1, 2, 0) + 0.5)
    steps = _sample(field[0].permute(1, 2, 0).cpu().numpy(), points, cv2.BORDER_REPLICATE)
    unaligned, sources = (seen_then.transform.to_source(each) for each in (points, points + steps))
    before, aligned = _sample(then.pixels, unaligned), _sample(then.pixels, sources)
    differences = [(0.5 + (now.pixels - each) / 2).astype("f") for each in (before, aligned)]

    write_png(aligned, folder / "aligned-prior.png")
    write_png(differences[1], folder / "difference.png")
    np.save(folder / "sources.npy", sources.transpose(2, 0, 1) - 0.5)
    shown = {"prior": before, "aligned prior": aligned, "current": now.pixels}
    shown |= dict(zip(("difference before", "difference after"), differences, strict=True))
    write_sheet(
        [[Panel(Frame(each), name) for name, each in shown.items()]], folder / "overview.png"
    )
    write_json(folder / "registration.json", figures)
    return figures


def _sample(image: Pixels, points: Pixels, border: int = cv2.BORDER_CONSTANT) -> Pixels:
    places = np.ascontiguousarray(points[..., ::-1] - 0.5, np.float32)
    sampled = cv2.remap(np.ascontiguousarray(image), places, None, cv2.INTER_LINEAR, None, border)
    return np.asarray(sampled, np.float32)


def _load(model: Model, path: Path) -> tuple[Frame, Frame]:
    """As it is displayed, and as the network sees it."""
    if not path.is_file():
        raise MammokitError(f"{path} is not a file.")
    try:
        whole, seen = read_frame(path), model.description.preprocessing.load(path)
    except UnusableError as error:
        raise MammokitError(f"{path} cannot be used: {error}.") from None
    return with_dark_air(whole), seen


def _check_pair(model: Model, *paths: Path) -> None:
    headers = [read_header(path) for path in paths]
    for path, header in zip(paths, headers, strict=True):
        if model.description.trained_on.data == "phantom" and not header.phantom:
            raise MammokitError(f"{path}: {PHANTOM_MODEL}.")
    for name in ("side", "view"):
        first, second = (getattr(header, name) for header in headers)
        if first and second and first != second:
            raise MammokitError(f"The prior's {name} is {first}, and the current image's {second}.")
