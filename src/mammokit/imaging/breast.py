"""Finding the breast among air, burned-in labels and a film's white frame."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mammokit.core.errors import UnusableError
from mammokit.imaging.frame import Frame, Pixels, resize

FEWEST_PIXELS = 48
BLANK = "blank image"
NO_BREAST = "no breast found in the image"


def check_readable(pixels: Pixels) -> None:
    """Refuse an image that shows no tissue: only noise, lettering or a silhouette."""
    if min(pixels.shape) < FEWEST_PIXELS:
        raise UnusableError(f"image under {FEWEST_PIXELS} pixels across")
    rows, columns = (max(1, length // 128) for length in pixels.shape)
    sample = pixels[::rows, ::columns]
    sample = sample[_inside_frame(sample)]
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
    pixels = pixels[_inside_frame(pixels)]
    small = resize(pixels[_inside_frame(1 - pixels)], (128, 128))[4:-4, 4:-4]
    low, high = np.percentile(small, [1, 99])
    level = (small - low) / max(high - low, 1e-6)
    flat = cv2.morphologyEx(level, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) < 0.04
    # The fourth power keeps a featureless, overexposed breast from outvoting the corners.
    rows, columns = (np.linspace(-1, 1, length) ** 4 for length in small.shape)
    weight = flat * np.add.outer(rows, columns)
    return bool(weight[level > 0.9].sum() > weight[level < 0.1].sum())


def with_dark_air(frame: Frame) -> Frame:
    return frame.inverted() if air_is_bright(frame.pixels) else frame


def find_breast(pixels: Pixels) -> tuple[Pixels, float]:
    """Each pixel's share of breast, and the brightness of air."""
    inside, share = _inside_frame(pixels), np.zeros(pixels.shape, np.float32)
    share[inside], air = _largest_solid(pixels[inside])
    return share, air


def _inside_frame(pixels: Pixels) -> tuple[slice, slice]:
    """What a wide white frame encloses, or everything. Narrow frames do no harm."""
    white = pixels > 0.88 * pixels.max()  # Lossy compression ripples a frame.
    (top, bottom), (left, right) = (
        (int(lines.argmin()), len(lines) - int(lines[::-1].argmin()))
        for lines in (white.mean(axis=1) > 0.98, white.mean(axis=0) > 0.98)
    )
    (height, width), box = white.shape, white[top:bottom, left:right]
    if min(box.shape) < FEWEST_PIXELS // 2:
        return slice(None), slice(None)
    # A frame ends along a straight line, but white air goes on around the breast.
    edges = (box, box[::-1], box.T, box.T[::-1])
    bands = (top, height - bottom, left, width - right)
    top, bottom, left, right = (
        # One more line, where resampling has blurred it.
        band + 1 if band and edge[: len(edge) // 32 + 2].mean(axis=1).min() < 0.3 else 0
        for band, edge in zip(bands, edges, strict=True)
    )
    if max(top, bottom) <= height / 22 and max(left, right) <= width / 22:
        return slice(None), slice(None)
    return slice(top, height - bottom), slice(left, width - right)


def _largest_solid(pixels: Pixels) -> tuple[Pixels, float]:
    height, width = pixels.shape
    smooth = cv2.GaussianBlur(pixels, (0, 0), sigmaX=width / 340, sigmaY=height / 340)
    margin = height // 25 + 1, width // 25 + 1
    middle = smooth[margin[0] : -margin[0] : 2, margin[1] : -margin[1] : 2]
    air, brightest = np.percentile(middle, [2, 99.5])
    tissue = middle[middle >= air + 0.1 * (brightest - air)]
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
    margin = len(heights) // 32 + 1
    if not (heights[:margin].any() or heights[-margin:].any()):  # A frame keeps it off the edge.
        heights = np.trim_zeros(heights)
    quarter = max(1, len(heights) // 4)
    return bool(heights[-quarter:].sum() > heights[:quarter].sum())
