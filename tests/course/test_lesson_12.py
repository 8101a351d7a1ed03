"""Lesson 12: its counts, its windows, and its explanation of the kernel."""

import re
import subprocess
import sys
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import fake_gpu
import matplotlib.pyplot as plt
import nbformat
import pytest
import torch
from lesson_cells import NOTEBOOKS
from student import Student, editions
from torch.autograd import DeviceType

import anchorviz as av
from anchorviz.course.exercises import EXERCISES
from anchorviz.course.grading import record

STORED = nbformat.read(next(path for path in NOTEBOOKS if path.name.startswith("12")), 4)
# The solved sources, by their ids in the stored notebook.
CELLS = {
    stored.id: solved.source
    for stored, solved in zip(STORED.cells, editions(True)["12"].cells, strict=True)
}
MEASUREMENTS = {"timing-run", "timeline", "compare-timelines", "scaling", "scaling-figure"}


@pytest.fixture(scope="module")
def student():
    """The solved lesson, without its slow measurements."""
    student = Student("12", solved=True)
    student.names["timings"] = {}
    for source in student.cells:
        if source not in [CELLS[cell_id] for cell_id in MEASUREMENTS]:
            student.execute(source)
    yield student
    record.latest_records.clear()
    torch.set_default_device(None)


@pytest.fixture
def lesson(student):
    return SimpleNamespace(**student.names)


def count_calls(lesson, batch_size):
    """Map each version to its (launch count, synchronization count)."""
    return {
        name: tuple(map(len, lesson.build_timeline(lesson.record_events(call))[:2]))
        for name, call in lesson.bind_versions(lesson.sample_target(batch_size)).items()
    }


def test_every_version_equals_the_package(lesson):
    expected = av.build_targets_thres(*lesson.arguments)
    assert expected[0].unique().tolist() == [-1, 0, 1]
    calls = lesson.bind_versions(lesson.target)
    assert list(calls) == ["Baseline", "Padded", "torch.where"]
    for call in calls.values():
        torch.testing.assert_close(call(), expected, atol=1e-4, rtol=0)
    assert EXERCISES["build_targets_thres"].evaluate(lesson.build_targets_loop) is None


def test_a_batch_of_empty_images_has_no_positives(lesson):
    for call in lesson.bind_versions([torch.zeros(0, 6)] * 2).values():
        tconf, tbox, _ = call()
        assert not tconf.any() and not tbox.any()


def test_counts_agree_with_the_prose(lesson):
    small, large = count_calls(lesson, 2), count_calls(lesson, 8)
    assert 200 <= large["Baseline"][0] < 1000
    assert large["Baseline"][1] * 2 == small["Baseline"][1] * 7  # one of 8 images is empty
    assert large["Padded"][0] < large["Baseline"][0] / 2
    assert large["Padded"][1] == small["Padded"][1] > 0
    assert large["torch.where"] == small["torch.where"]
    assert large["torch.where"][1] == 0


def test_estimate_counts_computation_and_skips_views(lesson):
    values = torch.arange(6.0, device="cpu")

    def run_operators():
        mask = values.view(2, 3)[0, :, None].flatten() > 0  # 1 launch
        values[:3][mask].sum().item()  # 2 launches and 2 synchronizations

    launches, waits = lesson.build_timeline(lesson.record_events(run_operators))
    assert (len(launches), len(waits)) == (3, 2)


def make_event(name, start, end, device_type=DeviceType.CPU):
    time_range = SimpleNamespace(start=start, end=end)
    return SimpleNamespace(name=name, time_range=time_range, device_type=device_type)


CUDA_EVENTS = [
    make_event("measured_call", 1100, 1900, DeviceType.CUDA),  # the annotation's copy on the device
    make_event("measured_call", 1000, 2000),
    make_event("aten::add", 1010, 1100),
    make_event("cudaLaunchKernel", 1050, 1060),
    make_event("cudaLaunchKernelExC", 1200, 1210),
    make_event("cuLaunchKernel", 1300, 1310),
    make_event("cuLaunchKernelEx", 1400, 1410),
    make_event("cudaMemcpyAsync", 1450, 1490),
    make_event("cudaStreamIsCapturing", 1490, 1495),
    make_event("cudaStreamSynchronize", 1500, 1750),
    make_event("cudaDeviceSynchronize", 1999, 2100),  # the lesson's own, after the call
    make_event("max_iou_kernel", 1500, 1600, DeviceType.CUDA),
    make_event("elementwise_kernel", 2000, 2050, DeviceType.CUDA),  # ends after the call
]


def test_cuda_events_are_classified(lesson):
    launches, waits, kernels = lesson.build_timeline(CUDA_EVENTS)
    assert launches == [(0.05, 0.01), (0.2, 0.01), (0.3, 0.01), (0.4, 0.01)]
    assert waits == [(0.5, 0.25)]
    assert kernels == [(0.5, 0.1), (1.0, 0.05)]


def test_cuda_timeline_shows_measured_counts(student, lesson):
    with mock.patch.dict(student.names, record_events=lambda call: CUDA_EVENTS):
        lesson.draw_timelines({"Baseline": None})
    (ax,) = plt.gcf().axes
    assert "measured on" in ax.get_title()
    assert [label.get_text() for label in ax.get_yticklabels()] == [
        "host, launches: 4",
        "host, synchronizations: 1",
        "device, kernels and copies",
    ]


def test_profiler_is_silent_and_the_kernel_is_read_without_triton():
    cell_ids = "imports", "kernel", "timing", "profile"
    lines = [CELLS[cell_id] for cell_id in cell_ids]
    lines.insert(2, "import sys; assert 'triton' not in sys.modules")
    lines += ["assert record_events(lambda: torch.ones(3) + 1)"] * 2
    done = subprocess.run([sys.executable, "-c", "\n".join(lines)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_predicted_synchronizations_match_the_fake_device():
    statements = re.search(r"```python\n(.*?)```", CELLS["timing-result"], re.DOTALL)[1]
    synchronizes = []
    with fake_gpu.activate():
        names = {"torch": torch, "iou": torch.tensor([0.2, 0.7], device=fake_gpu.DEVICE)}
        for statement in statements.splitlines():
            fake_gpu.synchronizations.clear()
            exec(statement, names)
            synchronizes.append(bool(fake_gpu.synchronizations))
    assert synchronizes == EXERCISES["predict_synchronizations"].solution


def test_feedback_quotes_the_line_with_boolean_indexing(lesson):
    message = av.check("where_targets", lesson.build_targets_padded).message
    assert "boolean indexing" in message and message.endswith("tconf[positive] = 1")


@pytest.mark.parametrize(
    "answer", ["lambda *args: 1 / 0", "lambda *args: ()", "lambda *args: None"]
)
def test_a_failing_baseline_is_replaced(student, lesson, answer, capsys):
    student.execute(f"baseline = {answer}")
    student.execute(CELLS["baseline-check"])
    assert "Your function failed" in capsys.readouterr().out
    assert student.names["baseline"] is lesson.build_targets_loop


def test_window_holds_every_anchor_that_reaches_the_threshold(lesson):
    gt_boxes = torch.cat([lesson.scene.boxes, lesson.street.boxes])
    reaching_count = missing_window_count = 0
    for size in torch.tensor([[21.0, 64], [30, 90], [43, 128], [60, 180]]):
        grid = av.grid(lesson.scene, 4, size[None], centre="corner")
        for gt_box, step in product(gt_boxes, range(2, 15)):
            threshold = step * 0.05
            centers = grid.centres[av.iou(grid, gt_box[None])[:, 0] >= threshold]
            window = lesson.find_window(gt_box, size, threshold)
            reaching_count += len(centers)
            if window is None:
                missing_window_count += 1
                assert len(centers) == 0
            else:
                assert ((centers >= window[:2]) & (centers <= window[2:])).all()
    assert reaching_count > 1000 and missing_window_count > 0


def test_window_of_an_equal_box_is_tight(lesson):
    window = lesson.find_window(torch.tensor([0.0, 0, 30, 90]), torch.tensor([30.0, 90]), 0.5)
    assert window.tolist() == pytest.approx([5, 15, 25, 75], abs=0.1)


def test_table_explains_every_line_of_the_kernel(lesson):
    rows = dict(re.findall(r"^\| `(\d+)` \| `(.*?)` \|", CELLS["kernel-lines"], re.MULTILINE))
    for number, line in enumerate(lesson.kernel_source.splitlines(), start=1):
        assert '"""' in line or rows.pop(str(number)) in line
    assert not rows


def test_program_count_uses_the_backend_block_size(lesson):
    source = (Path(av.__file__).parent / "backends/cuda/backend.py").read_text(encoding="utf-8")
    block_size = int(re.search(r"max_iou_kernel.*?BLOCK=(\d+)", source, re.DOTALL)[1])
    assert lesson.run_program.__defaults__ == (block_size,)
    block_count = len(range(0, lesson.nA * lesson.nGh * lesson.nGw, block_size))
    assert EXERCISES["predict_programs"].solution == len(lesson.target) * block_count


def test_programs_compute_the_maximum_of_the_iou_matrix(lesson):
    anchors, gt_boxes = lesson.street_grid.boxes, lesson.street.boxes
    blocks = [lesson.run_program(program_id, anchors, gt_boxes) for program_id in range(3)]
    anchor_index, best_iou, best_gt = map(torch.cat, zip(*blocks))
    max_iou, gt_index = av.iou(anchors, gt_boxes).max(dim=1)
    assert anchor_index.tolist() == list(range(len(anchors)))
    assert best_iou.tolist() == max_iou.tolist()
    assert best_gt.tolist() == gt_index.where(max_iou > 0, -1).tolist()
