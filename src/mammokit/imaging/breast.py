"""Finding the breast among air, burned-in labels and a film's white frame."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mammokit.core.errors import UnusableError
from mammokit.imaging.frame import Pixels, resize

FEWEST_PIXELS = 48
BLANK = "blank image"
NO_BREAST = "no breast found in the image"


def check_readable(pixels: Pixels) -> None:
    """Refuse an image that shows no tissue: only noise, lettering or a silhouette."""
    if min(pixels.shape) < FEWEST_PIXELS:
        raise UnusableError(f"image under {FEWEST_PIXELS} pixels across")
    rows, columns = (max(1, length // 128) for length in pixels.shape)
    sample = pixels[::rows, ::columns]
    low, high = np.percentile(sample, [0.5, 99.5])
    if high - low < 0.01:
        raise UnusableError(BLANK)
    coarse = cv2.GaussianBlur(sample, (0, 0), max(1.5, min(sample.shape) / 64))
    if np.mean(np.abs(coarse - np.median(coarse)) > 0.1 * (high - low)) < 0.025:
        raise UnusableError(NO_BREAST)
    black, white = np.mean(sample < 0.02), np.mean(sample > 0.98)
    if 1 - black - white < min(black, white) / 4:
        raise UnusableError("the breast is saturated, as under a wrong window")


def air_is_bright(pixels: Pixels) -> bool:
    """Air is featureless and surrounds the breast. An image's negative gets the other answer."""
    small = resize(pixels, (128, 128))[4:-4, 4:-4]
    low, high = np.percentile(small, [1, 99])
    level = (small - low) / max(high - low, 1e-6)
    flat = cv2.morphologyEx(level, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) < 0.04
    # The fourth power keeps a featureless, overexposed breast from outvoting the corners.
    rows, columns = (np.linspace(-1, 1, length) ** 4 for length in small.shape)
    weight = flat * np.add.outer(rows, columns)
    return bool(weight[level > 0.9].sum() > weight[level < 0.1].sum())


def find_breast(pixels: Pixels) -> tuple[Pixels, float]:
    """Each pixel's share of breast, and the brightness of air."""
    height, width = pixels.shape
    smooth = cv2.GaussianBlur(pixels, (0, 0), sigmaX=width / 340, sigmaY=height / 340)
    margin = height // 25 + 1, width // 25 + 1
    inside_frame = smooth[margin[0] : -margin[0] : 2, margin[1] : -margin[1] : 2]
    air, brightest = np.percentile(inside_frame, [2, 99.5])
    tissue = inside_frame[inside_frame >= air + 0.1 * (brightest - air)]
    level = (smooth - air) / max(np.median(tissue) - air, 1e-6)

    # Grey opening removes frames and lettering, and cuts the bridges that they make.
    kernel = np.ones((height // 22 | 1, width // 22 | 1), np.uint8)
    solid = cv2.morphologyEx(
        level.astype(np.float32),
        cv2.MORPH_OPEN,
        kernel,
        borderType=cv2.BORDER_CONSTANT,
        borderValue=0,
    )
    outlines, _ = cv2.findContours(
        (solid > 0.15).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    if not outlines:
        raise UnusableError(NO_BREAST)
    region = np.zeros(pixels.shape, np.uint8)
    cv2.drawContours(region, [max(outlines, key=cv2.contourArea)], -1, 1, cv2.FILLED)
    if not 0.005 < region.mean() < 0.995:
        raise UnusableError(NO_BREAST)
    # A soft edge, so that a pixel near the threshold cannot change what a model sees.
    core = cv2.erode(region, kernel)
    share = np.maximum(core, region * np.clip((solid - 0.15) / 0.1, 0, 1))
    return share.astype(np.float32), float(air)


def bounding_box(breast: Pixels) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The corner and extent that hold all but a trace of the breast, between pixels if need be."""
    edges = []
    for profile in (breast.sum(axis=1), breast.sum(axis=0)):
        mass = np.concatenate([[0], np.cumsum(profile, dtype=np.float64)])
        edges.append(np.interp([0.001, 0.999], mass / mass[-1], np.arange(len(mass))))
    start, end = np.transpose(edges)
    return start, end - start


def chest_wall_is_right(breast: Pixels) -> bool:
    """The breast is tallest at the chest wall. This says nothing of which breast it is."""
    heights = breast.sum(axis=0)
    quarter = max(1, len(heights) // 4)
    return bool(heights[-quarter:].sum() > heights[:quarter].sum())
