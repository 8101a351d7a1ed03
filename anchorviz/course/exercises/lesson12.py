"""JDE's targets for a padded batch. These checks also test how an answer computes its result."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from itertools import product
from types import FrameType

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.overrides import TorchFunctionMode

from ...geometry.boxes import compute_iou, compute_offsets, create_boxes
from ...matching.rules.jde import jde, label_jde
from ...matching.training import build_targets_thres
from ...utils.i18n import gettext, gettext_noop
from ...utils.timeout import ExecutionTimeout, call_with_timeout
from ..grading.case_result import CASE_TIMEOUT_SECONDS
from ..grading.execution import Execution
from ..grading.exercise import Exercise
from ..grading.feedback import Feedback
from ..grading.mistakes import combined
from ..grading.values import copy_value
from .lesson04 import TARGETS

IMAGE_LOOP = gettext_noop(
    "The result is correct, but your function still loops over the images: it runs more lines of "
    "Python for a larger batch. Apply each operator to the whole batch."
)
BOOLEAN_INDEXING = gettext_noop(
    "The result is correct, but your function still uses boolean indexing. Compute a value for "
    "every anchor, and select with torch.where(mask, a, b)."
)
SYNCHRONIZATION = gettext_noop(
    "The result is correct, but your function makes the host wait for the values of a tensor. "
    "Keep the values on the device, and select with torch.where(mask, a, b)."
)
INDEXING_FUNCTIONS = {"__getitem__", "__setitem__", "index_put", "index_put_"}
SYNCHRONIZING_FUNCTIONS = {
    *("item", "tolist", "numpy", "cpu", "equal", "allclose", "is_nonzero"),
    *("__bool__", "__int__", "__float__", "__index__", "__array__", "__contains__"),
    *("nonzero", "argwhere", "masked_select", "unique"),
}


def contains_mask(index: object) -> bool:
    if isinstance(index, tuple | list):
        return any(map(contains_mask, index))
    return isinstance(index, Tensor) and index.dtype in (torch.bool, torch.uint8)


class CallInspector(TorchFunctionMode):
    """Runs an answer, counts its executed lines, and records its boolean indexing and waits."""

    def __init__(self, answer: Callable, arguments: tuple) -> None:
        super().__init__()
        self.line_count = 0
        self.violations: list[str] = []
        self.execution = Execution()
        self.student_globals: dict | None = None
        call = partial(answer, *copy_value(arguments))
        with self:
            call_with_timeout(call, 5 * CASE_TIMEOUT_SECONDS, self.record_line)

    def record_line(self, frame: FrameType, event: str) -> None:
        self.student_globals = self.student_globals or frame.f_globals
        if event == "line" and frame.f_globals is self.student_globals:
            self.line_count += 1
            self.execution.location = frame.f_code.co_filename, frame.f_lineno

    def __torch_function__(
        self,
        function: Callable,
        types: Iterable,
        args: Sequence = (),
        kwargs: Mapping | None = None,
    ) -> object:
        name = getattr(function, "__name__", "")
        is_nonzero_alias = function is torch.where and len(args) == 1 and not kwargs
        if name in INDEXING_FUNCTIONS and contains_mask(args[1:2]):
            self.add_violation(gettext(BOOLEAN_INDEXING))
        elif name in SYNCHRONIZING_FUNCTIONS or is_nonzero_alias:
            self.add_violation(gettext(SYNCHRONIZATION))
        return function(*args, **(kwargs or {}))

    def add_violation(self, message: str) -> None:
        self.violations.append(f"{message}\n{self.execution.format_location()}".rstrip())


def build_targets(
    bugs: set[str], labels: Tensor, anchor_wh: Tensor, nGh: int, nGw: int
) -> tuple[Tensor, Tensor, Tensor]:
    indices = product(anchor_wh.tolist(), range(nGh), range(nGw))
    anchor_list = anchor_wh.new_tensor([[x, y, w, h] for (w, h), y, x in indices])
    anchors = create_boxes(anchor_list[:, :2], anchor_list[:, 2:])
    grid_size = labels.new_tensor([nGw, nGh])
    centers = (labels[..., 2:4] * grid_size).clamp(min=0).minimum(grid_size - 1)
    gt_boxes = create_boxes(centers, labels[..., 4:] * grid_size)
    max_iou, gt_index = compute_iou(anchors[:, None], gt_boxes[:, None]).max(dim=2)  # (B, A)
    positive, ignored = label_jde(max_iou, 0.5, 0.4)
    image_index = torch.arange(len(labels), device=labels.device)[:, None]
    if "first_image" in bugs:
        image_index = image_index * 0
    tconf = positive.long() if "no_ignored" in bugs else positive.long() - ignored.long()
    offsets = compute_offsets(anchors, gt_boxes[image_index, gt_index])
    tbox = offsets.where(positive[..., None], 0)
    if "multiply_mask" in bugs:
        tbox = offsets * positive[..., None]
    tid = labels[image_index, gt_index, 1].long().where(positive, 0 if "zero_id" in bugs else -1)
    shape = len(labels), len(anchor_wh), nGh, nGw
    return tconf.view(shape), tbox.view(*shape, 4), tid.view(*shape, 1)


def pad_case(target: list[Tensor], anchor_wh: Tensor, *sizes: int) -> tuple:
    """Convert the arguments of `build_targets_thres`. Every image gets a row of padding."""
    labels = pad_sequence(target, batch_first=True)
    return torch.nn.functional.pad(labels, (0, 0, 0, 1)), anchor_wh, *sizes[-2:]


CASES = {name: pad_case(*arguments) for name, arguments in TARGETS.cases.items()}
MISTAKES = combined(
    build_targets,
    {
        gettext_noop(
            "Every image reads the GT boxes of image 0. Index with the image index too."
        ): "first_image",
        gettext_noop(
            "No anchor is ignored. Set tconf to -1 between the two thresholds."
        ): "no_ignored",
        gettext_noop(
            "tid is 0 for the anchors that are not positive. It must be -1 there."
        ): "zero_id",
        gettext_noop(
            "The regression targets are multiplied by the mask. For a padding row they hold "
            "log(0) = -inf, and -inf * 0 is NaN. Use torch.where."
        ): "multiply_mask",
    },
)


class BatchedExercise(Exercise):
    """An answer must be correct and have no loop over images. It may have to avoid waits too."""

    def __init__(self, name: str, allows_synchronization: bool) -> None:
        super().__init__(
            name,
            partial(build_targets, set()),
            CASES,
            MISTAKES,
            names=["tconf", "tbox", "tid"],
            forbidden=[build_targets_thres, jde],
        )
        self.allows_synchronization = allows_synchronization

    def evaluate(self, answer: object) -> Feedback | None:
        if (feedback := super().evaluate(answer)) or not callable(answer):
            return feedback
        labels, *arguments = max(CASES.values(), key=lambda case: len(case[0]))
        try:
            with redirect_stdout(StringIO()):
                small = CallInspector(answer, (labels, *arguments))
                large = CallInspector(answer, (labels.repeat(3, 1, 1), *arguments))
        except (Exception, ExecutionTimeout) as error:
            batch_size, error_text = 3 * len(labels), repr(error)
            return Feedback(
                gettext(
                    "Your function fails on a batch of {batch_size} images: {error_text}",
                    batch_size=batch_size,
                    error_text=error_text,
                )
            )
        if large.line_count > small.line_count:
            return Feedback(gettext(IMAGE_LOOP))
        if small.violations and not self.allows_synchronization:
            return Feedback(small.violations[0])
        return None


EXERCISES = [
    Exercise(
        "predict_synchronizations",
        [False, True, False, True, True, False],
        hint=gettext_noop(
            "The host knows every tensor's shape. It waits only if it needs a tensor's values."
        ),
    ),
    BatchedExercise("padded_targets", allows_synchronization=True),
    BatchedExercise("where_targets", allows_synchronization=False),
    Exercise(
        "predict_programs",
        96,
        mistakes={
            gettext_noop("That is the count for one image. Every image has its own programs."): 12,
            gettext_noop(
                "A program never spans two images. Round up for one image, then multiply."
            ): 90,
            gettext_noop("The last, partly filled block of each image also needs a program."): 88,
        },
        hint=gettext_noop("Count the blocks of one image first."),
    ),
]
