"""Pictures of drawn objects, with a mask of each. Photographs hold few objects that are plain, hollow or flat."""

import cv2
import numpy as np

from trackmine.geometry.flow import pixel_grid

SOLID_PICTURES, FLAT_PICTURES, STAINED_PICTURES, DRAWN_SIZE = 36, 80, 8, (640, 480)


def solid_pictures(photographs, random):
    """Polygons and ellipses, on photographs or alone on a bare surface."""
    for index in range(SOLID_PICTURES):
        picture = cv2.resize(cv2.imread(str(random.choice(photographs)), cv2.IMREAD_COLOR_RGB), DRAWN_SIZE)
        picture = _surface(random) if index % 3 == 0 else picture
        grid = [((x, y), 46) for x in range(70, 640, 100) for y in range(60, 480, 120)]
        places = [((320, 240), 200)] if index % 2 else grid
        yield picture, [_draw(picture, centre, radius, random) for centre, radius in places[:: 1 + index % 4]]


def flat_pictures(random):
    """Patches in the ground, such as a hole or a puddle, with no shading of their own. Every other one holds a pool."""
    for index in range(FLAT_PICTURES):
        colour = random.uniform(60, 190) + random.normal(0, random.choice([4, 20]), 3)
        picture, outlines = _ground(colour, random), []
        for centre, radius in [((320, 240), 190)] if index % 2 else [((170, 130), 110), ((460, 340), 130)]:
            outlines.append(_ragged(centre, radius, random))
            pool = _ragged(centre + random.normal(0, radius / 12, 2), 0.6 * radius, random) & outlines[-1]
            for patch in (outlines[-1], pool)[: random.integers(1, 3)]:
                tone = colour * random.choice([0.4, 0.6, 0.75, 1.25, 1.5]) + random.normal(0, 6, 3)
                share = cv2.GaussianBlur(patch.astype(np.float32), None, random.uniform(0.6, 3))[..., None]
                picture += share * (_ground(tone, random) - picture)
        yield _compressed(picture), outlines


def stained_pictures(random):
    """Ground with a few small, faint and blurred stains near one another, which are no objects. Give their centres."""
    for _ in range(STAINED_PICTURES):
        picture = _ground(random.uniform(60, 190) + random.normal(0, 8, 3), random)
        centres = random.uniform((160, 120), (480, 360)) + random.uniform(-1, 1, (5, 2)) * (100, 60)
        for centre in centres:
            stain = _ragged(centre, random.uniform(15, 40), random).astype(np.float32)
            picture *= 1 - random.uniform(0.1, 0.3) * cv2.GaussianBlur(stain, None, random.uniform(2, 5))[..., None]
        yield _compressed(picture), centres


def _compressed(picture):
    jpeg = cv2.imencode(".jpg", picture.clip(0, 255).astype(np.uint8), (cv2.IMWRITE_JPEG_QUALITY, 70))[1]
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)


def _noise(grain, random):
    cells = random.normal(size=(int(480 / grain) + 2, int(640 / grain / random.uniform(1, 2)) + 2))
    return cv2.resize(cells, DRAWN_SIZE, interpolation=cv2.INTER_CUBIC)


def _ground(colour, random):
    """Smooth as water or rough as gravel, with blotches."""
    roughness = random.choice([0.01, 0.05, 0.1, 0.2])
    fine, coarse = (sum(_noise(grain, random) for grain in grains) for grains in ((1.5, 3, 6), (20, 60, 200)))
    return colour * (1 + roughness / 2 * fine + random.uniform(0.01, 0.05) * coarse)[..., None]


def _ragged(centre, radius, random):
    """The mask of a round patch with a broken edge, as it looks from the side."""
    axes = radius * random.uniform(0.5, 1) * np.array([1, random.uniform(0.25, 0.8)])
    distance = np.linalg.norm((pixel_grid(*DRAWN_SIZE) - centre) / axes, axis=-1)
    edge = 1 + random.uniform(0.02, 0.12) * (_noise(radius / 4, random) + _noise(8, random) / 3)
    return (distance < edge).astype(np.uint8)


def _surface(random):
    """A plain, shaded or speckled surface of one colour."""
    grain = random.choice([3, 8, 40, 300])
    pattern = cv2.resize(random.normal(size=(480 // grain + 2, 640 // grain + 2, random.choice([1, 3]))), DRAWN_SIZE)
    return (
        (random.integers(256, size=3) + random.choice([0, 6, 40]) * np.atleast_3d(pattern))
        .clip(0, 255)
        .astype(np.uint8)
    )


def _draw(picture, centre, radius, random):
    """Draw a polygon or an ellipse, which is mostly hollow if it is large. Give its mask."""
    is_large, outline = radius > 100, np.zeros(picture.shape[:2], np.uint8)
    axes = radius * random.uniform(0.6 if is_large else 0.2, 1) * random.uniform(0.65, 1, 2)
    angles = np.radians(np.arange(45, 405, random.choice([10, 60, 90, 90, 120])) + random.normal(0, 8))
    corners = np.column_stack([np.cos(angles), np.sin(angles)]) * axes
    cv2.fillConvexPoly(outline, (centre + corners).astype(np.int32), 1)
    if random.random() < (0.75 if is_large else 0.1) and axes.min() > 20:
        cv2.fillConvexPoly(outline, (centre + corners * random.uniform(0.6, 0.85)).astype(np.int32), 0)
    picture[outline > 0] = _surface(random)[outline > 0]
    return outline
