"""Lesson 01's interactive figures."""

import json

import pytest
from looking import get_frame_texts, send_event
from PIL import Image
from student import Student, shown

import anchorviz as av

pytestmark = pytest.mark.usefixtures("reset_kernel_state")


def test_only_the_spoon_is_unmatched_in_the_opening_example():
    student = Student("01")
    student.run_to("coffee_anchors = ")
    coffee, anchors = student.names["coffee"], student.names["coffee_anchors"]
    assert [coffee.label(index) for index in av.jde(anchors, coffee).lost] == ["spoon"]


def test_arithmetic_beside_a_dragged_box_is_correct():
    live = Student("01").run_to("av.Live(draw_overlap")
    for shift in ([-97.3, -61.7], [33.4, 7.7], [400, 0]):  # the last does not overlap the cup
        send_event(live, "drag", index=0, corner=False, shift=shift)
        send_event(live, "drop", index=0)
        lines = [" ".join(text.split()) for text in get_frame_texts(live) if " = " in text]
        a, b = (json.loads(line.partition(" = ")[2]) for line in lines[:2])
        assert a == [172, 18, 409, 308] and b == live.boxes[0].tolist()
        for line in lines[2:]:
            _, expression, result = line.split(" = ")
            assert eval(expression.replace(" x ", " * ")) == pytest.approx(float(result), abs=5e-4)
        assert float(result) == pytest.approx(av.iou([a], [b]).item(), abs=5e-4)
    assert float(result) == 0


def test_nms_figure_shows_duplicates_and_a_suppressed_object():
    student = Student("01")
    student.run_to("av.Live(draw_nms")
    for threshold, expected_gt_indices in [(0.1, [0]), (0.6, [0, 1]), (0.9, [0, 1, 0, 1])]:
        _, after = student.names["draw_nms"](threshold)
        ious = av.iou(after.marks[0].xy, student.names["coffee"])
        assert ious.argmax(dim=1).tolist() == expected_gt_indices


@pytest.mark.parametrize("size, box_count", [((40, 900), 0), ((3000, 2000), 1), ((640, 480), 45)])
def test_shift_slider_works_on_any_photo(size, box_count):
    student = Student("01")
    student.run("import anchorviz")
    boxes = [[7 * n, 5 * n, 7 * n + 60, 5 * n + 90] for n in range(box_count)]
    student.names["mine"] = av.label(av.Scene(boxes, image=Image.new("RGB", size, "teal")))
    live = student.run("mine.scene")
    assert len(student.names["photo"].boxes) == box_count
    first_frame = shown(live)
    live.controls["shift"].value = 30
    assert not live.error and (shown(live) != first_frame or box_count == 0)
