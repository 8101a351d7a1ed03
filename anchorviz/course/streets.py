"""Seeded street scenes: drawn pedestrians with exact boxes and persistent identities."""

from collections.abc import Sequence
from functools import lru_cache, partial
from math import cos, hypot, pi, sin
from numbers import Integral
from random import Random

from PIL import Image, ImageDraw, ImageOps

from ..geometry.scene import Scene
from ..geometry.validation import to_size
from ..utils.i18n import gettext_noop
from .messages import TranslatedNames

#: Strokes, back to front. Each is an RGB color and the discs (x, y, radius) that it joins.
Pedestrian = list[tuple[tuple[int, ...], list[tuple[float, float, float]]]]

SCALE = 3  # Pillow does not antialias, so supersample and reduce
LARGE_WIDTH = 1728  # the approximate width of a street in a figure, in pixels
BLACK, HAZE, SKY, BLOND = (30, 28, 36), (216, 210, 202), (124, 160, 198), (196, 132, 60)
WALLS = [(186, 158, 146), (194, 182, 160), (152, 164, 178), (168, 146, 146), (174, 172, 164)]
TOPS = [(176, 40, 48), (36, 84, 168), (24, 112, 132), (112, 56, 140), (216, 112, 140)]
TOPS += [(96, 160, 220), (36, 44, 76), (112, 32, 56), (212, 188, 88)]


def blend(a: Sequence[int], b: Sequence[int], t: float) -> tuple[int, ...]:
    return tuple(round(p + (q - p) * t) for p, q in zip(a, b))


def create_pedestrian(rng: Random, x: float, ground: float, h: float, frame: int) -> Pedestrian:
    """Return a random person, about `h` pixels tall, `frame` frames after passing (x, ground)."""
    tone, style, top = rng.random(), rng.random(), blend(rng.choice(TOPS), rng.choice(TOPS), 0.2)
    skin, hair = (
        blend((112, 72, 50), (244, 204, 176), tone),
        blend(BLACK, BLOND, tone * rng.random()),
    )
    lower = skin if style < 0.25 else blend(BLACK, rng.choice([*TOPS[:3], SKY, BLOND]), 0.3)
    phase = rng.choice([0.5, 1.5]) * pi + rng.uniform(-0.7, 0.5) + 0.3 * frame
    limbs: Pedestrian = []  # facing right, in heights down from the top of the head
    for side, shade in (1, 0.22), (-1, 0.0):  # the far leg, shoe, hand and arm, then the near ones
        swing, lift = side * sin(phase), max(0, side * cos(phase + 0.6)) ** 2
        thigh, shin = 0.1 + 0.23 * swing, 0.23 * swing - 0.05 - 0.6 * lift
        knee = 0.015 * side + 0.24 * sin(thigh), 0.5 + 0.24 * cos(thigh), 0.036
        u, v = knee[0] + 0.23 * sin(shin), knee[1] + 0.23 * cos(shin)
        limbs += [(blend(lower, BLACK, shade), [(0.015 * side, 0.5, 0.053), knee, (u, v, 0.022)])]
        limbs += [(BLACK, [(u, v + 0.012, 0.022), (u + 0.055, v + 0.02 - 0.05 * shin, 0.014)])]
        u, v = 0.075 * side - 0.075 * swing + 0.025, 0.46 + 0.015 * swing
        arm = [(0.04 * side, 0.22, 0.036), (0.07 * side - 0.035 * swing, 0.355, 0.027)]
        limbs += [(blend(skin, BLACK, shade), [(u, v, 0.016), (u + 0.01, v + 0.035, 0.018)])]
        limbs += [(blend(top, BLACK, shade + 0.2), [*arm, (u, v, 0.021)])]
    # A dress, a coat or a shirt.
    hem, flare = (0.65, 0.09) if style < 0.25 else (0.6, 0.068) if style > 0.8 else (0.5, 0.058)
    back = [(-0.028, 0.215, 0.045), (-0.042, 0.38, 0.024), (-flare, hem, 0.016)]
    torso = top, [*back, *((-u, v, r) for u, v, r in back[::-1]), back[0]]
    head = [(hair, [(0.004, 0.058, 0.058), (-0.028, 0.17 if style < 0.4 else 0.08, 0.036)])]
    head += [(skin, [(0.02, 0.074, 0.044), (0.028, 0.108, 0.034)]), (BLACK, [(0.046, 0.08, 0.005)])]
    head += [(hair, [(0.048, 0.036, 0.018), (-0.016, 0.05, 0.03)])]
    parts = [*limbs[:6], (skin, [(0.01, 0.12, 0.023), (0, 0.18, 0.025)]), torso, *limbs[6:], *head]
    # A negative w faces left. The lower foot rests on the ground, so the head bobs.
    w, y = rng.choice([-h, h]), ground - h * max(v + r for _, ds in limbs for _, v, r in ds)
    return [(c, [(x + (u + frame / 40) * w, y + v * h, r * h) for u, v, r in d]) for c, d in parts]


def compute_box(person: Pedestrian) -> list[float]:
    """Return the xyxy bounding box. No stroke extends past its discs."""
    x1, y1, x2, y2 = zip(*((x - r, y - r, x + r, y + r) for _, ds in person for x, y, r in ds))
    return [min(x1), min(y1), max(x2), max(y2)]


def draw_background(seed: int, width: int, height: int) -> Image.Image:
    """Draw an empty street. In image heights, the horizon is at 0.39 and the curb at 0.49."""
    rng, unit, right, x = Random(seed), height, width / height, -0.05
    canvas = Image.new("RGB", (width, height))
    draw, overlay = ImageDraw.Draw(canvas), ImageDraw.Draw(canvas, "RGBA")  # blending is slower

    def draw_rect(
        rgb: tuple[int, ...], x: float, y: float, w: float, h: float, r: float = 0
    ) -> None:
        box = [round(n * unit) for n in (x, y, x + w, y + h)]
        (overlay if len(rgb) == 4 else draw).rounded_rectangle(box, int(r * unit), rgb)

    for y in (row / 200 for row in range(200)):
        draw_rect(
            blend(SKY, HAZE, y * 3) if y < 0.33 else blend(HAZE, BLACK, y / 2), 0, y, right, 0.005
        )
    while x < right:  # houses
        wall, bays, floors = rng.choice(WALLS), rng.randint(3, 5), rng.randint(1, 3)
        w, y = bays * 0.055 + 0.02, 0.34 - floors * 0.075
        roof = x, y, x + 0.025, y - 0.035, x + w - 0.025, y - 0.035, x + w, y
        draw.polygon([n * unit for n in roof], blend(wall, BLACK, 0.45))
        draw_rect(wall, x, y, w, 0.49 - y)
        for u in (x + 0.023 + bay * 0.055 for bay in range(bays)):
            for v in (y + 0.022 + floor * 0.075 for floor in range(floors)):
                draw_rect(blend(wall, HAZE, 0.7), u - 0.004, v - 0.004, 0.037, 0.055)
                draw_rect(blend(SKY, BLACK, rng.uniform(0.1, 0.35)), u, v, 0.029, 0.045)
            draw_rect((128, 138, 150), u - 0.006, 0.38, 0.041, rng.choice([0.08, 0.08, 0.11]))
        draw_rect(blend(wall, rng.choice(TOPS), 0.3), x + 0.008, 0.36, w - 0.016, 0.022, 0.005)
        x += w
    for n in range(-23, 23):  # paving joints: one toward the vanishing point, one across
        ends = right / 2 + 0.05 * (n + 0.5), 0.49, right / 2 + 0.305 * (n + 0.5), 1
        overlay.line([end * unit for end in ends], (*BLACK, 22), 1 + unit // 400)
        draw_rect((*BLACK, 11), 0, 0.39 + 2.25 / abs(n + 0.5), right, 0.002)
    for x in (n / 2 + rng.uniform(0, 0.3) for n in range(int(right * 2) + 1)):  # trees
        draw_rect((112, 100, 94), x + 0.019, 0.3, 0.012, 0.205)
        for n in range(40):
            u, v = x + rng.uniform(-0.055, 0.055) * sin(0.6 + n / 18), 0.31 - n / 330
            draw_rect(
                blend((96, 118, 106), HAZE, n / 200 + rng.random() / 9), u, v, 0.05, 0.05, 0.024
            )
    return canvas


@lru_cache(maxsize=32)
def get_background(seed: int, width: int, height: int) -> Image.Image:
    return draw_background(seed, width * SCALE, height * SCALE).reduce(SCALE)


get_large_background = lru_cache(maxsize=8)(draw_background)


def render_image(people: Sequence[Pedestrian], seed: int, width: int, height: int) -> Image.Image:
    canvas = ImageOps.scale(get_background(seed, width, height), SCALE, Image.Resampling.NEAREST)
    return draw_people(canvas, people, SCALE).reduce(SCALE)


def render_large_image(
    people: Sequence[Pedestrian], seed: int, width: int, height: int
) -> Image.Image:
    """Render the image for figures, at a resolution that needs no antialiasing."""
    scale = min(max(round(LARGE_WIDTH / max(width, height)), 1), 6)
    return draw_people(
        get_large_background(seed, width * scale, height * scale).copy(), people, scale
    )


def draw_people(canvas: Image.Image, people: Sequence[Pedestrian], scale: int) -> Image.Image:
    """Draw `people` on `canvas`, back to front."""
    draw = ImageDraw.Draw(canvas, "RGBA")
    for x1, y1, x2, y2 in ([n * scale for n in compute_box(person)] for person in people):
        for r in ((y2 - y1) * ratio for ratio in (0.01, 0.018, 0.026, 0.034)):
            draw.ellipse((x1 - r, y2 - 1.5 * r, x2 + r, y2 + 0.5 * r), (0, 0, 0, 16))
    for rgb, discs in (stroke for person in people for stroke in person):
        discs = [(x * scale, y * scale, r * scale) for x, y, r in discs]
        if len(discs) > 3:  # an outline to fill, not a limb
            draw.polygon([disc[:2] for disc in discs], rgb)
        for (x, y, r), (u, v, s) in zip(discs, discs[1:] + discs[-1:]):
            draw.ellipse((x - r, y - r, x + r, y + r), rgb)
            length = hypot(u - x, v - y)
            if length:
                a, b = (v - y) / length, (x - u) / length
                edge = x + a * r, y + b * r, u + a * s, v + b * s
                draw.polygon((*edge, u - a * s, v - b * s, x - a * r, y - b * r), rgb)
    return canvas


def street(
    seed: int = 0, people: int = 12, size: Sequence[int] = (576, 320), frame: int = 0
) -> Scene:
    """Return a street of `size` = (width, height) pixels, with `people` pedestrians (IDs from 0).

    A GT box includes occluded parts. All boxes are inside the image at frame 0. In a later `frame`
    the same people have walked on, and those who have left the image are dropped.
    Seeds ratio 32 backgrounds. Raises ValueError unless the numbers are integers >= 0.
    """
    for name, value in ("seed", seed), ("people", people), ("frame", frame):
        if not isinstance(value, Integral) or value < 0:
            raise ValueError(f"{name} must be an integer >= 0, got {value!r}.")
    rng, (width, height) = Random(int(seed)), to_size(size)
    placed: list[tuple[float, float, float]] = []
    # Nearest first, so that each one can avoid occlusion. A larger crowd is farther away.
    for near in (1 - (rank + rng.random()) / people for rank in range(people)):
        h = (0.12 + 0.52 * near ** (1 + people / 20)) * min(height, 3 * width)
        xs = [rng.uniform(h / 4, width - h / 4) for _ in range(12)]
        overlaps = [sum(max(0, (h + k) / 6 - abs(x - u)) for u, _, k in placed) for x in xs]
        x = min(zip(xs, overlaps), key=lambda pair: max(pair[1], h / 6))[0]  # allow 50%
        placed.insert(0, (x, 0.44 * height + 0.85 * h, h))
    crowd = [create_pedestrian(rng, *position, frame) for position in placed]
    visible = {
        n: box for n, box in enumerate(map(compute_box, crowd)) if box[2] > 0 and box[0] < width
    }
    arguments = crowd, int(seed) % 32, width, height
    image, sharp = partial(render_image, *arguments), partial(render_large_image, *arguments)
    boxes, names = [*visible.values()], TranslatedNames({0: gettext_noop("person")})
    return Scene(boxes, size, image, ids=[*visible], names=names, name="street", sharp=sharp)
