"""Background subtraction: the blobs in each view of a steady camera, against the median of those views."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from trackmine.geometry.alignment import IDENTITY
from trackmine.tracking.blobs import (
    MIN_LENGTH,
    MIN_NOISE,
    SPOT_WINDOW,
    Blob,
    Window,
    colour_difference,
    denoised,
    find_spots,
    without_small_things,
)

SAMPLES = 11  # views of which the background is the median
WEAK, STRONG = 3.0, 7.0  # times the noise: a blob's pixels pass the first, and some of them the second
MIN_STRONG = 5  # pixels
FAINTEST = 0.08  # of a blob's greatest difference. Less is its halo or its shadow.
MAX_SHARE = 0.5  # of the picture, for a blob's box. More is a change of light.
GHOST = 0.3  # the sharpness under which a blob is only the place that an object has left
STIRS = 0.15  # of a spot's contrast: what it must change by in most samples, which a passer-by does not cause
EDGE_NOISE = 0.08  # of the contrast across an edge, which shifts by a fraction of a pixel
UNSEEN = 255  # the noise of a pixel whose background is not known


def subtract(images: Sequence[np.ndarray], warps: np.ndarray) -> Iterator[list[Blob]]:
    """Find the blobs in each RGB image of a steady stretch. `warps` lead from the first image to each."""
    size = images[0].shape[1::-1]
    warps, canvas = _on_canvas(warps, size)
    rows, whole = np.unique(np.linspace(0, len(images) - 1, SAMPLES).round().astype(int)), np.ones(size[::-1], np.uint8)
    samples = [_warped(denoised(images[row]), warps[row], canvas, cv2.WARP_INVERSE_MAP) for row in rows]
    background, noise = _background(samples, [_warped(whole, warps[row], canvas, cv2.WARP_INVERSE_MAP) for row in rows])
    for image, warp in zip(map(denoised, images), warps, strict=True):
        blobs = _blobs(image, _warped(background, warp, size), _warped(noise, warp, size))
        yield [blob for blob in blobs if blob.sharpness > GHOST]


def _background(samples: list[np.ndarray], seen: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Give the background, and each pixel's usual difference from it, which is high on water and in leaves.

    The median holds whatever rests or hovers for half of the time. That is taken out again where it leaves a ghost
    in some sample, or stirs and stands alone on a plain surround.
    """
    background = _sorted(samples, seen)[len(samples) // 2]
    noise = _noise([_difference(sample, background) for sample in samples], seen)
    usual = np.full_like(noise, np.median(noise[::8, ::8]))
    noise[cv2.erode(np.sum(seen, 0, np.uint8), np.ones((5, 5))) < 3] = UNSEEN
    for sample, own in zip(samples, seen, strict=True):
        for blob in _blobs(sample, background, np.where(cv2.erode(own, None), noise, UNSEEN)):
            if blob.sharpness <= GHOST:
                _paste(blob, (background, sample), (noise, usual))
    plain = without_small_things(background)
    contrast = colour_difference(background, plain)
    for spot in find_spots(background):
        window, inside = spot.surroundings(0, noise.shape)
        changes = [cv2.mean(colour_difference(each[window], background[window]), inside)[0] for each in samples]
        if np.median(changes) > STIRS * cv2.mean(contrast[window], inside)[0]:
            _paste(_with_faint_parts(spot, contrast), (background, plain), (noise, usual))
    edges = colour_difference(cv2.dilate(background, None), cv2.erode(background, None))
    return background, np.maximum(noise, EDGE_NOISE * edges.astype(np.float32))


def _noise(differences: list[np.ndarray], seen: list[np.ndarray]) -> np.ndarray:
    """Estimate a standard deviation from the median difference, or from the lower third if that gives less.

    An object that is there for half of the time raises the median alone.
    """
    ranked = _sorted(differences, seen)
    median, third = (cv2.blur(ranked[len(ranked) // part].astype(np.float32), (5, 5)) for part in (2, 3))
    return np.maximum(np.minimum(1.5 * median, np.where(np.all(seen, 0), 4 * third, np.inf)), MIN_NOISE)


def _with_faint_parts(spot: Blob, contrast: np.ndarray) -> Blob:
    window, inside = spot.surroundings(SPOT_WINDOW, contrast.shape)
    least = max(FAINTEST * contrast[window][inside > 0].max(), WEAK * np.median(contrast[window]))
    _, regions = cv2.connectedComponents((contrast[window] > least).view(np.uint8) | inside)
    rows, columns = window
    box = np.array([columns.start, rows.start, columns.stop, rows.stop], float)
    return Blob(box, np.isin(regions, regions[inside > 0]), spot.strength)


def _on_canvas(warps: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, tuple[int, int]]:
    """Let the warps start from a canvas that holds all the images."""
    frame = np.array([[[0, 0], [size[0], 0], size, [0, size[1]]]], float)
    corners = np.vstack([cv2.transform(frame, cv2.invertAffineTransform(warp))[0] for warp in warps])
    low, high = np.floor(corners.min(0)), np.ceil(corners.max(0))
    width, height = (high - low).astype(int).tolist()
    return warps @ np.array([[1, 0, low[0]], [0, 1, low[1]], [0, 0, 1]]), (width, height)


def _warped(image: np.ndarray, warp: np.ndarray, size: tuple[int, int], flags: int = 0) -> np.ndarray:
    if size == image.shape[1::-1] and np.array_equal(warp, IDENTITY):
        return image
    border = cv2.BORDER_CONSTANT if flags else cv2.BORDER_REPLICATE
    return cv2.warpAffine(image, warp, size, flags=flags | cv2.INTER_LINEAR, borderMode=border)


def _sorted(images: list[np.ndarray], seen: list[np.ndarray]) -> list[np.ndarray]:
    """Sort each pixel's values over the images by a sorting network, which is far faster than numpy's sort."""
    rows, filler = [], np.zeros(seen[0].shape, np.uint8)
    for image, own in zip(images, seen, strict=True):
        rows.append(image.copy())
        if (unseen := own == 0).any():  # these are black and white in turn, and so leave the median where it is
            np.atleast_3d(rows[-1])[unseen] = filler[unseen][:, None]
            filler[unseen] ^= 255
    for step in range(len(rows)):
        for low in range(step % 2, len(rows) - 1, 2):
            rows[low : low + 2] = np.minimum(rows[low], rows[low + 1]), np.maximum(rows[low], rows[low + 1])
    return rows


def _difference(image: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Give the difference, less any change of exposure."""
    exposure = np.median(image[::16, ::16].astype(np.int16) - background[::16, ::16], (0, 1))
    return colour_difference(image, cv2.add(background, (*exposure, 0)) if exposure.any() else background)


def _blobs(image: np.ndarray, background: np.ndarray, noise: np.ndarray) -> list[Blob]:
    """Take the connected regions over the weak threshold that hold a few pixels over the strong one."""
    difference, blobs = _difference(image, background), []
    ratio = cv2.divide(difference, noise, dtype=cv2.CV_32F)
    ratio /= max(1.0, 1.5 * float(np.median(ratio[::8, ::8])))  # a view may be noisier than the rest
    for window, region in _regions(ratio):
        own = np.where(region, difference[window], 0)
        left, top, width, height = cv2.boundingRect((mask := own > FAINTEST * own.max()).view(np.uint8))
        if max(width, height) >= MIN_LENGTH and width * height < MAX_SHARE * ratio.size:
            box = np.array([0, 0, width, height], float) + (window[1].start + left, window[0].start + top) * 2
            blobs.append(Blob(box, mask[top : top + height, left : left + width], float(ratio[window][mask].mean())))
    return [replace(blob, sharpness=_sharpness(blob, image, background)) for blob in blobs]


def _regions(ratio: np.ndarray) -> Iterator[tuple[Window, np.ndarray]]:
    """Grow each region from its strong pixels. That is far quicker than labelling all the specks of noise."""
    weak, strong = (ratio > WEAK).view(np.uint8), (ratio > STRONG).view(np.uint8)
    for outline in cv2.findContours(strong, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0][::-1]:
        if weak[outline[0, 0, 1], outline[0, 0, 0]]:
            x, y, width, height = cv2.floodFill(weak, None, outline[0, 0].tolist(), 2, flags=8)[3]
            region = weak[window := np.s_[y : y + height, x : x + width]] == 2
            weak[window][region] = 0
            if np.count_nonzero(strong[window][region]) >= MIN_STRONG:
                yield window, region


def _sharpness(blob: Blob, image: np.ndarray, background: np.ndarray) -> float:
    window, inside = blob.surroundings(2, image.shape)
    outline = inside - cv2.erode(inside, None, iterations=2)
    edges = (cv2.morphologyEx(each[window], cv2.MORPH_GRADIENT, None) for each in (image, background))
    now, before = (sum(cv2.mean(each, outline)) for each in edges)
    return now / (now + before + 1e-6)


def _paste(blob: Blob, *pairs: tuple[np.ndarray, np.ndarray]) -> None:
    """Copy the pixels under a blob to each target from its source."""
    window, inside = blob.surroundings(2, pairs[0][0].shape)
    covered = cv2.dilate(inside, None, iterations=2) > 0
    for target, source in pairs:
        target[window][covered] = source[window][covered]
