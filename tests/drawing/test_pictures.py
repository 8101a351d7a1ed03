"""Static figures: rendered pixels are compared with independently computed values."""

import itertools
import subprocess
import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from every_rule import RULES, A
from looking import (
    BLUE,
    EXPECTED_PALETTE,
    GREEN,
    ORANGE,
    Screenshot,
    is_similar_color,
    make_solid_image,
    render_pixels,
)
from PIL import Image
from torchvision.ops import box_iou

import anchorviz as av
from anchorviz.drawing.frame import Frame
from anchorviz.drawing.marks import Bitmap, Shapes, TextRun
from anchorviz.drawing.plots import arrange_rows
from anchorviz.drawing.style import PALETTE, STYLES, assign_colors, measure_text, parse_rgb

BACKGROUND = (241, 242, 244)
TWO_BOXES = av.Scene([[10, 10, 50, 70], [70, 20, 110, 80]], (128, 96))


def make_frame(*items, **viewport):
    return Frame(arrange_rows(items)[0], **viewport)


def get_text_runs(frame):
    return [primitive for primitive in frame.primitives if isinstance(primitive, TextRun)]


def test_photo_under_marks_is_aligned_and_muted():
    photo = np.zeros((80, 100, 3), np.uint8)
    photo[:40, :50, 0] = photo[:40, 50:, 1] = photo[40:, :50, 2] = 255
    screenshot = Screenshot(av.show(av.Panel(av.Scene([], image=photo)).dots([5, 5])))
    for channel, corner in enumerate([(47, 37), (53, 37), (47, 43)]):
        color = screenshot.get_color(*corner)
        assert color.argmax() == channel and 30 < np.ptp(color) < 110
    assert is_similar_color(screenshot.get_color(53, 43), (128, 128, 128), 20)


def test_gt_boxes_have_their_position_and_color():
    screenshot = Screenshot(av.show(av.draw(TWO_BOXES, labels=[])))
    for box, expected_color in zip(TWO_BOXES.boxes.tolist(), EXPECTED_PALETTE):
        assert screenshot.get_color_bounds(expected_color) == pytest.approx(box, abs=0.5)


def test_dot_style_shows_anchor_state():
    grid = av.grid(TWO_BOXES, 16, [(40, 60)])
    best, gt_index = box_iou(grid.boxes.cpu(), TWO_BOXES.boxes.cpu()).max(1)
    screenshot, seen = (
        Screenshot(av.show(av.draw(av.jde(grid, TWO_BOXES, 0.45, 0.25), outlines=0))),
        set(),
    )
    for (x, y), iou, g in zip(grid.centres.tolist(), best.tolist(), gt_index.tolist()):
        if min(abs(x - e) for e in (10, 50, 70, 110)) < 1.5 or y < 20:  # on an outline or a label
            continue
        around = screenshot.get_region(x - 0.9, y - 0.9, x + 0.9, y + 0.9)
        if iou > 0.45:
            assert is_similar_color(screenshot.get_color(x, y), EXPECTED_PALETTE[g])
        else:
            assert is_similar_color(screenshot.get_color(x, y), BACKGROUND)
            assert (around.min() < 150) == (iou > 0.25)  # the ring of an ignored anchor
        seen.add((iou > 0.45 and g + 1, iou > 0.25))
    assert len(seen) == 4


def test_dash_pattern_shows_anchor_state():
    anchors = [[10, y, 110, y + 10] for y in (10, 40, 70)]
    scene = av.Scene([[10, 10, 110, 18]], (120, 90))
    match = av.Match(anchors, scene, [0, -1, -1], [False, True, False])
    screenshot, dashes = Screenshot(av.show(match)), []
    for y in (20, 50, 80):
        is_dark = screenshot.get_region(30, y, 100, y)[0].min(1) < 190
        dashes.append(is_dark.sum() / np.count_nonzero(np.diff(is_dark * 1) == 1))
    foreground, ignored, background = dashes
    assert ignored < 0.6 * background < 0.4 * foreground
    assert {"A0→0", "A1", "A2", "ignored anchors: 1", "negative anchors: 1"} <= set(
        screenshot.texts
    )


@pytest.mark.parametrize("focus", [None, ("object", 9)])
def test_coincident_anchors_have_separate_dots(focus):
    street = av.sample("street")
    match = av.jde(av.jde_grid(street), street)
    primitives = make_frame(av.draw(match, focus=focus)).display_lists[0].primitives
    discs = [s for s in primitives if isinstance(s, Shapes) and s.kind == "discs"]
    positions = np.vstack([disc.xy[:, :2] for disc in discs]).round()
    assert len(np.unique(positions, axis=0)) == match.foreground.sum() + match.ignored.sum()
    strong = sum(len(disc.xy) for disc in discs if disc.fill and disc.fill.endswith("ff"))
    assert strong == (match.positives[9] if focus else match.foreground.sum())


@pytest.mark.parametrize("seed", range(6))
def test_overlapping_gt_boxes_have_different_colors(seed):
    boxes = av.street(seed, 14).boxes.cpu()
    colors = assign_colors(boxes.numpy())
    touching = (box_iou(boxes, boxes).triu(1) > 0).nonzero().tolist()
    assert touching and all(colors[a] != colors[b] for a, b in touching)
    assert (assign_colors(boxes.numpy() * 2 + 16) == colors).all()  # as after a letterbox


def test_palette_is_colorblind_safe():
    # Machado, Oliveira and Fernandes (2009): full protanopia, deuteranopia and tritanopia.
    simulations = [
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ]
    assert [parse_rgb(expected_color) for expected_color in PALETTE] == EXPECTED_PALETTE
    for simulation in simulations:
        seen = ((np.array(EXPECTED_PALETTE) / 255) ** 2.2 @ np.array(simulation).T).clip(0, 1) ** (
            1 / 2.2
        ) * 255
        assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(seen, 2)) > 30


def test_states_have_distinct_dash_patterns():
    names = ("object", "lost", "anchor", "foreground", "ignored", "background")
    assert len({STYLES[name].dash for name in names}) == len(names)


def test_unmatched_gt_is_labeled_and_legend_omits_absent_states():
    texts = Screenshot(av.show(av.jde([[10, 10, 50, 70]], TWO_BOXES))).texts
    assert {"GT 1: unmatched", "0", "JDE: 1 of 2 GT boxes unmatched"} <= set(texts)
    assert not any("ignored" in text or "negative" in text for text in texts)
    assert (
        "unmatched GT box" not in Screenshot(av.show(av.greedy(TWO_BOXES.boxes, TWO_BOXES))).texts
    )


def test_matrix_shows_ious_and_fills_assigned_pairs():
    anchors = torch.tensor([[12.0, 14, 50, 66], [40, 20, 100, 80], [0, 0, 30, 40]])
    ious = box_iou(anchors, TWO_BOXES.boxes.cpu())
    screenshot = Screenshot(av.show(av.matrix(av.greedy(anchors, TWO_BOXES))))
    rows = [
        next(y for text, _, y in screenshot.positioned_texts if text == f"A{a}") for a in range(3)
    ]
    top = min(y for text, _, y in screenshot.positioned_texts if text == "gt")
    columns = [x for _, x, y in screenshot.positioned_texts if abs(y - top) < 2]
    grid = [
        [t for t, _, y in sorted(screenshot.positioned_texts, key=lambda w: w[1]) if y == row]
        for row in rows
    ]
    for a, (name, *cells, gt) in enumerate(grid):
        assert name == f"A{a}" and int(gt) == [0, 1, -1][a]
        assert [float(cell) for cell in cells] == pytest.approx(ious[a].tolist(), abs=0.005)
    corner = [[screenshot.get_color(x - 21, y - 17) for x in columns[:2]] for y in [top, *rows]]
    assert is_similar_color(corner[0][0], BLUE) and is_similar_color(corner[0][1], ORANGE)
    assert is_similar_color(corner[1][0], BLUE) and is_similar_color(corner[2][1], ORANGE)
    assert corner[3][0][0] < corner[2][0][0] < corner[3][1][0]  # darker for a larger IoU


def test_matrix_precision_shows_the_side_of_the_threshold():
    anchors = [[0, 0, 100, 100], [0, 0, 100, 21.2], [0, 0, 100, 20.8]]
    texts = Screenshot(av.show(av.matrix(av.greedy(anchors, anchors[:1], 0.21)))).texts
    assert "0.212" in texts and "0.208" in texts


def test_padding_has_no_color_and_is_not_unmatched():
    scene = av.Scene([[0, 0, 0, 0], A[0]], (30, 30), classes=[-1, 0])
    match = av.greedy(A, scene)
    screenshot = Screenshot(av.show(match, av.matrix(match)))
    assert (screenshot.pixels == ORANGE).all(2).any() and not (screenshot.pixels == BLUE).all(
        2
    ).any()
    unmatched_texts = [text for text in screenshot.texts if "unmatched" in text]
    assert "0 padding" in screenshot.texts
    assert unmatched_texts == ["greedy: 0 of 1 GT box unmatched"]


def test_map_cells_show_their_value_by_color_and_text():
    values = torch.tensor([[0, 0.25, 0.5], [0.75, 1, 0.1]])
    scene = av.Scene([], image=make_solid_image((96, 64), "white"))
    screenshot = Screenshot(av.show(av.Panel(scene).cells(values, 32)))
    greens = [
        screenshot.get_color(32 * col + 5, 32 * row + 5)[1] for row in range(2) for col in range(3)
    ]
    assert np.argsort(greens)[::-1].tolist() == values.flatten().argsort().tolist()
    assert max(greens) == 255 and min(greens) > 80  # the photo shows through
    zoom = np.diff(screenshot.ax.transData.transform([(0, 0), (1, 0)])[:, 0])[0]
    left = screenshot.ax.transData.transform((0, 0))[0]
    found = [(text, int((x - left) / zoom // 32)) for text, x, _ in screenshot.positioned_texts[:6]]
    assert found == [("0", 0), (".25", 1), (".50", 2), (".75", 0), ("1.0", 1), (".10", 2)]


def test_map_legend_distinguishes_states_from_identities():
    scene = av.Scene([], image=make_solid_image((96, 32), "black"))
    screenshot = Screenshot(av.show(av.Panel(scene).cells(torch.tensor([[1, -1, 0]]), 32)))
    foreground, ignored, background = (screenshot.get_color(x, 8) for x in (8, 40, 72))
    assert (
        np.ptp(foreground) > 50 and ignored.min() > 210 and is_similar_color(background, (160,) * 3)
    )
    assert {"positive", "ignored"} <= set(screenshot.texts)
    texts = Screenshot(av.show(av.Panel(scene).cells(torch.tensor([[353, -1, 0]]), 32))).texts
    assert "353" in texts and "ignored" not in texts


@pytest.mark.parametrize("centre, first", [("cell", 8), ("corner", 0)])
def test_mosaic_aligns_the_best_shape_with_anchor_centers(centre, first):
    grid = av.grid(TWO_BOXES, 16, [(8, 8), (40, 60)], centre=centre)
    best, gt_index = box_iou(grid.boxes.cpu(), TWO_BOXES.boxes.cpu()).max(1)
    screenshot = Screenshot(av.show(av.mosaic(av.jde(grid, TWO_BOXES), view=None)))
    assert "best IoU: stride 16, shape 1 (40x60)" in screenshot.texts
    assert {f"8x8: {best[:48].max():.2f}", f"40x60: {best.max():.2f}"} <= set(screenshot.texts)
    for anchor in (best[48:] > 0.3).nonzero()[:, 0].tolist():
        x, y = first + 16 * (anchor % 8), first + 16 * (anchor // 8)
        red, _, blue = np.median(screenshot.get_region(x - 6, y - 6, x + 6, y + 6), axis=(0, 1))
        assert (blue - red > 25) if gt_index[48 + anchor] == 0 else (red - blue > 25)
        assert f"{best[48 + anchor]:.2f}"[1:] in screenshot.texts


def test_histogram_positions_bars_and_thresholds():
    anchors = [[0, 0, 100, 31]] * 100 + [[0, 0, 100, 45]] * 10 + [[0, 0, 100, 81]]
    screenshot = Screenshot(av.show(av.histogram(av.jde(anchors, [[0, 0, 100, 100]]))))
    positions = {text: (x, y - 4.5) for text, x, y in reversed(screenshot.positioned_texts)}
    ticks = {text: y - 4.5 for text, x, y in screenshot.positioned_texts if x < positions["0"][0]}
    left, width = positions["0"][0], 2 * (positions["0.5"][0] - positions["0"][0])
    top = screenshot.ax.transData.transform((0, 0))[1] - screenshot.figure.bbox.height
    grays = []
    for iou, count in ((0.31, "100"), (0.45, "10"), (0.81, "1")):
        x, y = left + width * iou, ticks[count] + top
        assert (
            screenshot.get_color(x, y - 3).min() == 255
            and screenshot.get_color(x, y + 3).max() < 230
        )
        grays.append(screenshot.get_color(x, y + 3)[0])
    assert grays == sorted(grays, reverse=True)  # background, ignored, foreground
    bg_x, fg_x = left + 0.4 * width, left + 0.5 * width  # each label is beside its own line
    assert bg_x - 25 < positions["bg 0.4"][0] < bg_x
    assert fg_x < positions["fg, identity 0.5"][0] < fg_x + 50


def test_pair_focus_shades_only_the_intersection():
    match = av.greedy([[30, 40, 90, 90]], TWO_BOXES)
    screenshot = Screenshot(av.show(av.draw(match, focus=("pair", 0, 0))))
    assert screenshot.get_color(40, 55)[2] - screenshot.get_color(40, 55)[0] > 40
    assert all(
        is_similar_color(screenshot.get_color(*point), BACKGROUND)
        for point in ((20, 55), (60, 55), (40, 80), (80, 60))
    )


def test_arrow_connects_centers_in_its_gt_color():
    scene = av.Scene([[0, 0, 1, 1]] * 3, (100, 100))
    screenshot = Screenshot(av.show(av.Panel(scene).arrows([[10, 40, 30, 60]], [[80, 50]], of=2)))
    x1, y1, x2, y2 = screenshot.get_color_bounds(GREEN)
    assert (x1, x2, (y1 + y2) / 2) == pytest.approx((20, 80, 50), abs=1)
    assert (screenshot.get_region(77, 45, 79, 49.3) == GREEN).all(2).any()  # the head is at the end


def test_lanes_and_small_multiples_separate_anchors():
    match = av.greedy([[0, 0, 10, 1], [4, 0, 14, 1]], [[1, 0, 11, 1], [20, 0, 28, 1]])
    screenshot = Screenshot(av.show(av.lanes(match)))
    lanes = [
        y for text, _, y in screenshot.positioned_texts if text in ("GT 0", "GT 1", "A0→0", "A1→0")
    ]
    assert len(set(lanes)) == 4 and "unmatched" in screenshot.texts
    for anchor, panel in enumerate(av.one_by_one(match)[0]):
        assert panel.marks[-1].xy.tolist() == [match.anchors[anchor].tolist()]


@pytest.mark.parametrize("view, listed", [([0, 0, 60, 96], False), ([0, 0, 75, 96], True)])
def test_legend_omits_boxes_outside_the_view(view, listed):
    screenshot = Screenshot(av.show(av.draw(av.greedy(TWO_BOXES.boxes[:1], TWO_BOXES), view=view)))
    assert ("unmatched GT box" in screenshot.texts) == listed


@pytest.mark.parametrize("count", [20, 21])
def test_legend_halo_matches_box_halo(count):
    panel = av.Panel(TWO_BOXES).boxes(
        [[n, n, 50, 50] for n in range(count)], "focus", legend="these"
    )
    shapes = [
        primitive for primitive in make_frame(panel).primitives if isinstance(primitive, Shapes)
    ]
    halo_counts = [
        len(s.xy) for s in shapes if (s.stroke or "").startswith(STYLES["focus"].fill_color)
    ]
    assert halo_counts == ([20, 1] if count == 20 else [])


def get_dots(frame):
    """Return the (N, 2) positions of each batch of dots, and whether they are filled."""
    discs = [s for s in frame.primitives if isinstance(s, Shapes) and s.kind == "discs" and s.clip]
    return [(s.xy[:, :2], s.fill is not None) for s in discs]


def test_legend_reports_culled_dots():
    scene = av.street(0, 50, (1088, 608))
    for fg, bg, has_culled in (0.7, 0.65, False), (0.4, 0.1, True):
        match = av.jde(av.jde_grid(scene), scene, fg, bg, identity=fg)
        frame = make_frame(av.draw(match))
        drawn = sum(len(xy) for xy, _ in get_dots(frame))
        assert (drawn < (match.foreground | match.ignored).sum()) == has_culled
        texts = [primitive.text for primitive in frame.primitives if isinstance(primitive, TextRun)]
        assert ("Some overlapping dots are not drawn." in texts) == has_culled


def test_culling_keeps_positive_dots_and_their_rings():
    points = torch.cartesian_prod(torch.arange(10.0, 400, 10), torch.arange(10.0, 300, 10))
    panel = av.Panel((400, 300)).dots(points, "ignored", apart=True).dots(points, "identity")
    dots = get_dots(make_frame(panel.dots(points, "foreground", apart=True)))
    assert [(len(xy), filled) for xy, filled in dots] == [(1131, False), (1131, True)]


@pytest.mark.parametrize("seed, width", [(1, 900), (2, 900), (3, 360)])
def test_labels_are_complete_and_disjoint(seed, width):
    frame = make_frame(av.street(seed, 25), width=width)
    labels = frame.display_lists[0].hit_regions[-1]
    assert sorted(labels.tags) == [("object", g) for g in range(25)]
    label_boxes = torch.from_numpy(labels.boxes)
    assert box_iou(label_boxes, label_boxes).triu(1).max() == 0
    boxes = frame.transforms[0](frame.panels[0].gt_boxes)
    leaders = [s.xy[0] for s in frame.primitives if isinstance(s, Shapes) and s.kind == "lines"]
    for label_box, (_, g) in zip(labels.boxes, labels.tags):
        touching = (label_box[:2] <= boxes[g, 2:] + 1).all() and (
            label_box[2:] >= boxes[g, :2] - 1
        ).all()
        ends = [
            line[2:]
            for line in leaders
            if np.allclose(line[:2], (label_box[:2] + label_box[2:]) / 2)
        ]
        assert touching or ((boxes[g, :2] <= ends[0]) & (ends[0] <= boxes[g, 2:])).all()


def test_leader_lines_avoid_other_labels():
    street = av.sample("street")
    match = av.jde(av.grid(street, 16, [(21, 64), (43, 128), (60, 180)]), street)
    display_list = make_frame(match, match).display_lists[0]
    leaders = [
        s.xy[0] for s in display_list.primitives if isinstance(s, Shapes) and s.kind == "lines"
    ]
    label_boxes = display_list.hit_regions[-1].boxes
    for line in leaders:
        points = np.linspace(line[:2], line[2:], 30)[:, None]
        assert ((label_boxes[:, :2] < points) & (points < label_boxes[:, 2:])).all(2).any(
            0
        ).sum() == 1
    assert leaders


def test_nested_anchors_keep_their_labels_in_every_cell():
    street = av.sample("street")
    grid = av.grid(street, 32, [(21, 64), (43, 128), (60, 180)])
    for cell in range(0, 180, 2):
        panel = av.Panel(street).objects(["0.00"] * 12)
        panel.boxes(grid[[cell, cell + 180, cell + 360]], "focus", ["A100", "A200", "A300"])
        assert len(get_text_runs(make_frame(panel, ratio=1))) == 15


def test_legend_counts_omitted_labels():
    panel = av.Panel((100, 100)).boxes([[40, 40, 60, 60]] * 200, labels=["a label"] * 200)
    texts = [run.text for run in get_text_runs(make_frame(panel))]
    assert f"labels that do not fit: {200 - texts.count('a label')}" in texts


@pytest.mark.parametrize("width", [340, 520, 900])
def test_narrow_figures_wrap_and_keep_their_font_size(width):
    street, small = av.sample("street"), av.greedy(A, [A[1], A[2]])
    match = av.jde(av.jde_grid(street), street)
    figures = [(match, av.histogram(match)), (small, av.matrix(small)), av.mosaic(match)]
    for number, items in enumerate([*figures, av.disagreements(small, small, small)]):
        frame = make_frame(items, width=width)
        assert frame.width <= width + 0.01
        for run in get_text_runs(frame):
            assert run.size >= 13
            assert run.align != "left" or run.x + measure_text(run.text, run.size) <= width
        first, second = (place.clip for place in frame.transforms[:2])
        if number < 3:
            assert (second[1] > first[3]) == (width < 600)


def test_view_is_cropped_to_a_small_gt_box():
    scene = av.Scene([[500, 300, 520, 360]], (1088, 608))
    match = av.jde(av.jde_grid(scene), scene)
    assert make_frame(match).transforms[0].zoom > 2 * make_frame(av.draw(match)).transforms[0].zoom


def test_show_uses_given_axes_and_scales_text():
    sizes = []
    for inches in (9, 18):
        figure, (left, right) = plt.subplots(1, 2, figsize=(2 * inches, inches * 0.6), dpi=20)
        assert av.show(av.greedy(A, [A[1]]), ax=right) is right
        assert right.collections and not left.collections
        sizes.append(right.texts[0].get_size())
    assert sizes[1] > 1.3 * sizes[0] >= 12


def test_street_uses_its_high_resolution_image():
    street = av.street(5)
    photo = next(s for s in make_frame(street, ratio=2).primitives if isinstance(s, Bitmap))
    assert photo.image.width >= 2 * (photo.xy[2] - photo.xy[0]) * 0.9
    small = np.array(street.sharp_image.resize(street.size, Image.Resampling.BOX), float)
    assert np.abs(small - np.array(street.image)).mean() < 1


def test_large_photo_is_downscaled():
    scene = av.Scene([[10, 10, 90, 90]], image=make_solid_image((8000, 6000), "red"))
    for view in (None, [0, 0, 200, 100]):
        primitives = make_frame(av.draw(scene, view=view), ratio=3).primitives
        image = next(primitive.image for primitive in primitives if isinstance(primitive, Bitmap))
        assert image.width * image.height < 4_100_000


def test_two_million_anchors_give_few_primitives():
    scene = av.Scene([[100, 100, 500, 400]], (728, 561))
    grid = av.grid(scene, 1, [(400, 300), (300, 300), (400, 200), (200, 400), (500, 400)])
    match = av.jde(grid, scene, 0.2, 0.1)
    assert len(grid) == 2_042_040 and match.foreground.sum() > 500_000
    primitives = make_frame(match).primitives
    assert 100 < sum(len(s.xy) for s in primitives if isinstance(s, Shapes)) < 30_000


@pytest.mark.parametrize("anchors, objects", [(A, []), ([], A), ([], []), (A, [[3, 3, 3, 3]])])
def test_empty_matches_render(anchors, objects):
    matches = [rule(anchors, objects) for rule in RULES]
    for match in matches:
        assert get_text_runs(make_frame(match, av.matrix(match), av.histogram(match)))
    assert render_pixels(av.compare(*matches[:2]), 50).std() > 5


def test_custom_metric_points_and_warnings_are_shown():
    points = av.points(TWO_BOXES, [32])
    values = torch.zeros(len(points), 2)
    values[4, 0] = 0.75
    gt = torch.where(values[:, 0] > 0.5, 0, -1)
    match = av.Match(
        points, TWO_BOXES, gt, measure=("centerness", values), thresholds={"least": 0.5}
    )
    match._warnings = [lambda: "This looks odd."]
    screenshot = Screenshot(av.show(match, av.matrix(match), [av.histogram(match)]))
    expected = {"centerness: anchors x GT boxes", "anchors by best centerness"}
    assert expected | {"0.75", "least 0.5", "This looks odd."} <= set(screenshot.texts)
    assert is_similar_color(screenshot.get_color(16, 48), BLUE)


def test_user_text_is_not_parsed_as_markup():
    name = r"$\frac$ <b>"
    screenshot = Screenshot(
        av.show(av.Scene([[9, 9, 90, 90]], (99, 99), classes=[name], name=name), name)
    )
    assert screenshot.texts == [f"{name} (image not found)", f"0 {name}", name]


def test_chinese_names_have_glyphs():
    with warnings.catch_warnings(action="error"):
        a, b = (
            render_pixels(av.show(av.Scene([A[0]], (30, 30), classes=[name]))) for name in "猫狗"
        )
    assert (a != b).any()


def test_compare_draws_only_disagreements():
    case = A, [[5, 0, 15, 10]]
    texts = Screenshot(av.compare(av.greedy(*case), av.threshold(*case, rescue=True))).texts
    assert [text for text in texts if text.startswith("A")] == ["A1", "A1→0"]
    assert texts[texts.index("positives per GT box") :].count("2") == 1


@pytest.mark.parametrize(
    "invalid_call, message",
    [
        (lambda m: av.compare([m, m]), r"av.compare\(\*matches\)"),
        (lambda m: av.compare(m, av.greedy(A, A)), "same anchors"),
        (lambda m: av.play(av.jde), r"Pass jde\(anchors, scene\)"),
        (lambda m: av.show(av.jde), "got an assigner"),
        (lambda m: av.explore(m, A, A), "an assigner function"),
        (lambda m: av.play(m, 99), "from 0 to"),
        (lambda m: av.show("only run"), "nothing to show"),
        (lambda m: av.draw(m, focus=("object", 5)), "does not have"),
        (lambda m: av.draw(m, focus=5), "A tag must be"),
        (lambda m: av.Panel(TWO_BOXES).boxes(A, shade="red"), "shade"),
        (lambda m: av.Panel(TWO_BOXES).boxes(A, "green"), "style must be"),
        (lambda m: av.Panel(TWO_BOXES).boxes(A, of=[0, 1]), "one for each of the 3"),
        (lambda m: av.Panel(TWO_BOXES).dots(A), "2 coordinates"),
        (lambda m: av.Panel(TWO_BOXES).cells(m.gt), "Panel.map"),
        (
            lambda m: av.Panel(TWO_BOXES).map(m.gt, av.grid(TWO_BOXES, 32, [(9, 9)])),
            "each of 12 anchors",
        ),
    ],
)
def test_invalid_arguments_raise_clear_errors(invalid_call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        invalid_call(av.greedy(A, [A[0]]))


def test_static_figures_need_no_widgets_and_ignore_the_default_device():
    program = """
import sys
sys.modules["ipywidgets"] = sys.modules["anywidget"] = None
import torch, anchorviz as av
scene = av.street(1, 3)
match, small = av.jde(av.jde_grid(scene), scene), av.greedy(scene.boxes, scene)
rows = av.mosaic(match)
torch.set_default_device("meta")
av.show(scene, rows, av.bars("b", {"a": (1, "1")}), av.Panel(scene).boxes([1, 2, 3, 4]))
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_hovering_an_unmatched_gt_outlines_its_best_anchor():
    scene = av.Scene([[289, 152, 295, 168]], (576, 320))
    grid = av.jde_grid(scene)
    ious = box_iou(grid.boxes, scene.boxes)[:, 0]
    panel = av.draw(av.jde(grid, scene)).apply_overlays(("object", 0))
    outlined = [mark for mark in panel.marks if getattr(mark, "style", "") == "focus"][0]
    assert outlined.xy.tolist() == [grid[ious.argmax()].tolist()]
    assert list(outlined.labels) == [f"best anchor: IoU {ious.max():.2f}"]


@pytest.mark.parametrize(
    "strides, boxes, legend",
    [
        ([32], [[43, 38, 53, 58]], "the anchors of one cell"),
        (
            [16, 32],
            [[35, 30, 45, 50], [43, 38, 53, 58]],
            "the anchors of one cell on each pyramid level",
        ),
    ],
)
def test_grid_shows_last_level_centers_and_central_anchors(strides, boxes, legend):
    panel = av.draw(av.grid((64, 64), strides, [[(10, 20)]] * len(strides)))
    _, centres, middle = panel.marks
    assert centres.xy.tolist() == [[16, 16], [48, 16], [16, 48], [48, 48]]
    assert middle.xy.tolist() == boxes
    assert panel.legend_entries[-1].text == legend


@pytest.mark.parametrize("boxes", [[], [[5, 5, 20, 20]]])
def test_photo_with_only_its_gt_boxes_keeps_its_color(boxes):
    scene = av.Scene(boxes, image=make_solid_image((100, 80), "red"))
    assert is_similar_color(Screenshot(av.show(scene)).get_color(60, 60), (255, 0, 0))
