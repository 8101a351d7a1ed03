"""`av.label`: a widget for drawing and naming GT boxes on a photo."""

import copy
import io
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import ipywidgets
import numpy as np
import torch
from PIL import Image, UnidentifiedImageError
from traitlets import Bunch

from ..drawing.panel import Panel
from ..geometry.scene import Scene
from ..utils.i18n import gettext, gettext_noop, join_sentences, pgettext
from .autosave import READ_ERRORS, Autosave, locate_autosave
from .controls import make_button
from .live import Live

BLANK_SIZE = 640, 400
HINT = gettext_noop(
    "Drag to draw a box (with Shift, over another), then type its name. Delete removes it."
)

type BoxEdit = tuple[str, int]  # "move" or "rename", and the box's index


class LabeledBox(NamedTuple):
    xyxy: list[float]
    name: str
    class_id: int | None = None  # None for a new or renamed box, whose name decides its class
    identity: int = -1


class AnnotationState(NamedTuple):
    """One immutable entry of the undo history."""

    base: Scene  # gives the image, the class names and the crowd regions
    boxes: tuple[LabeledBox, ...]

    @classmethod
    def from_scene(cls, scene: Scene) -> Self:
        valid = scene.subset(~scene.padding)
        rows = zip(valid.boxes.tolist(), valid.classes.tolist(), valid.ids.tolist())
        boxes = [
            LabeledBox(xyxy, scene.names.get(class_id, ""), class_id, identity)
            for xyxy, class_id, identity in rows
        ]
        return cls(scene, tuple(boxes))

    def to_scene(self, device: torch.device) -> Scene:
        names = dict(self.base.names)
        base_class_ids = self.base.classes.tolist()
        class_ids = []
        for _, name, class_id, _ in self.boxes:
            name = name.strip() or pgettext("class name", "object")
            if class_id is None:
                class_id = next((known_id for known_id in names if names[known_id] == name), None)
            if class_id is None:
                class_id = max([-1, *base_class_ids, *names]) + 1
                names[class_id] = name
            class_ids.append(class_id)
        scene = copy.copy(self.base.to(device))
        corners = [box.xyxy for box in self.boxes]
        scene.boxes = torch.tensor(corners, dtype=torch.float32, device=device).reshape(-1, 4)
        scene.classes = torch.tensor(class_ids, dtype=torch.long, device=device)
        scene.ids = scene.classes.new_tensor([box.identity for box in self.boxes])
        scene.names = names
        return scene


#: For each autosave path, the widget that last edited it. A rerun cell takes its undo history.
_last_editors: dict[Path, "Annotator"] = {}


class Annotator(Live):
    """A photo whose boxes can be drawn, named, moved and deleted. `.scene` is the result."""

    def __init__(self, initial_scene: Scene) -> None:
        self.device = initial_scene.device
        self.autosave_key = locate_autosave(initial_scene)
        self.autosave = Autosave(self.autosave_key)
        self.history, self.history_index = [AnnotationState.from_scene(initial_scene)], 0
        self.notice = ""
        self.autosave_error: str | None = None
        self.restore_history(initial_scene)
        self.active_edit: BoxEdit | None = None  # consecutive equal edits are one undo step
        self.name_field = ipywidgets.Text(
            placeholder=pgettext("annotation", "name"), layout={"width": "130px"}
        )
        self.name_field_index: int | None = None  # the box whose name the field shows
        super().__init__(self.draw_scene)
        self.upload = ipywidgets.FileUpload(
            description=gettext("Upload"), accept="image/*", layout={"width": "auto"}
        )
        actions: dict[str, Callable[[], None]] = {
            gettext("Add box"): self.add_default_box,
            gettext("Delete"): self.delete_selected_box,
            gettext("Undo"): partial(self.step_history, -1),
            gettext("Redo"): partial(self.step_history, 1),
            gettext("Start again"): lambda: self.commit(
                self.history[0], gettext("Undo brings your work back.")
            ),
        }
        buttons = [
            make_button(text, partial(self.refresh, action)) for text, action in actions.items()
        ]
        self.bar.children = self.upload, self.name_field, *buttons
        self.upload.observe(self.handle_upload, "value")
        self.name_field.observe(self.handle_name_change, "value")
        self.hint = gettext(HINT)
        self.on_drag(self.move_box)
        self.on_sketch(self.add_box)
        self.on_key(self.handle_key)
        self.refresh(self.update_draggable_boxes)

    def restore_history(self, initial_scene: Scene) -> None:
        """Continue from this cell's last run: from memory, or else from the autosave."""
        editor = _last_editors.get(self.autosave_key)
        try:
            if editor and not editor.autosave.is_stale():
                self.history += editor.history[1:]
                self.history_index = editor.history_index
                self.autosave = copy.copy(editor.autosave)
                self.autosave_error = editor.autosave_error
            else:
                self.history += map(AnnotationState.from_scene, self.autosave.read_history())
                self.history_index = len(self.history) - 1
        except READ_ERRORS:
            path = self.autosave.find_latest()
            self.notice = gettext(
                "Your last work cannot be restored: {path} or its photo is damaged.", path=path
            )
        is_resumed = self.autosave.resume_from(initial_scene)
        if self.history_index and is_resumed:
            self.notice = gettext("Your work from the last run is restored. Start again clears it.")
        elif self.history_index:  # the cell now passes other boxes for the same photo
            self.history_index += 1
            self.history[self.history_index :] = self.history[:1]
            self.notice = gettext("Undo brings back your work from the last run.")

    @property
    def snapshot(self) -> AnnotationState:
        return self.history[self.history_index]

    @property
    def scene(self) -> Scene:
        """The upright photo at its full size, with the current boxes as xyxy pixels."""
        return self.snapshot.to_scene(self.device)

    @property
    def selected_index(self) -> int | None:
        """The box that was last clicked, drawn or moved; or else the one under the pointer."""
        for focus in (self.gestures.pin, self.gestures.hover):
            if focus and focus.tag[0] == "object" and focus.tag[1] < len(self.snapshot.boxes):
                return focus.tag[1]
        return None

    def draw_scene(self, boxes: torch.Tensor | None = None) -> tuple[Panel, str]:
        scene = self.scene
        panel = Panel(scene if boxes is None else scene.with_boxes(boxes))
        panel.include(self.snapshot.base.boxes)  # the view is fixed while a box leaves the photo
        box_count = len(scene.boxes)
        panel.boxes(panel.gt_boxes, "object", of=list(range(box_count)))  # these never fade
        panel.objects([f"{index} {scene.label(index)}".strip() for index in range(box_count)])
        if not scene.has_image and not box_count:
            panel.text(
                scene.size[0] / 2, scene.size[1] / 2, gettext("Press Upload to choose a photo.")
            )
        count_text = (
            gettext("1 box.")
            if box_count == 1
            else gettext("{box_count} boxes.", box_count=box_count)
        )
        status = join_sentences([count_text, self.notice, self.describe_autosave_error()])
        return panel.pointable(why=lambda _: status), status

    def describe_autosave_error(self) -> str:
        if self.autosave_error is None:
            return ""
        return gettext(
            "Autosave failed ({error}). Call .scene.save(path) before you restart the kernel.",
            error=self.autosave_error,
        )

    def update_layout(self, defer_explanation: bool = False) -> None:
        self.explanation_cache = None, ""  # the status changes while one box stays selected
        super().update_layout(defer_explanation)
        index = self.selected_index
        if not self.pinned:
            self.name_field_index = self.active_edit = None
        elif index is not None and index != self.name_field_index:
            self.name_field_index = index
            self.show_name(self.snapshot.boxes[index].name)

    def show_name(self, name: str) -> None:
        with self.paused():
            self.name_field.value = name

    def update_draggable_boxes(self) -> None:
        self.initial_boxes = self.boxes = self.scene.boxes

    def commit(
        self, snapshot: AnnotationState, notice: str = "", edit: BoxEdit | None = None
    ) -> None:
        """Append `snapshot` to the history, or replace the last entry if `edit` continues it."""
        continues_edit = edit is not None and edit == self.active_edit
        index = self.history_index if continues_edit else self.history_index + 1
        self.history = [*self.history[:index], snapshot]
        self.activate_snapshot(index, notice, edit)

    def step_history(self, step: int) -> None:
        if 0 <= self.history_index + step < len(self.history):
            self.activate_snapshot(self.history_index + step)

    def activate_snapshot(self, index: int, notice: str = "", edit: BoxEdit | None = None) -> None:
        """Make `history[index]` current, and autosave it. Every change goes through here."""
        self.history_index, self.notice, self.active_edit = index, notice, edit
        if edit is None:
            self.gestures.clear_selection()
        self.update_draggable_boxes()
        _last_editors[self.autosave_key] = self
        try:
            self.autosave.write(self.scene, is_box_edit=edit is not None)
            self.autosave_error = None
        except OSError as error:
            self.autosave_error = str(error)

    def replace_box(self, box: LabeledBox, edit: BoxEdit) -> None:
        _, index = edit
        boxes = list(self.snapshot.boxes)
        boxes[index] = box
        self.commit(self.snapshot._replace(boxes=tuple(boxes)), edit=edit)
        self.pin(("object", index))

    def move_box(self, index: int, xyxy: list[float]) -> None:
        self.replace_box(self.snapshot.boxes[index]._replace(xyxy=xyxy), ("move", index))

    def rename_box(self, index: int, name: str) -> None:
        box = self.snapshot.boxes[index]._replace(name=name, class_id=None)
        self.replace_box(box, ("rename", index))

    def add_box(self, xyxy: list[float]) -> None:
        """A new box has the last name used, as a photo often has many objects of one class."""
        boxes = (*self.snapshot.boxes, LabeledBox(xyxy, self.name_field.value))
        self.commit(self.snapshot._replace(boxes=boxes))
        self.pin(("object", len(boxes) - 1))

    def add_default_box(self) -> None:
        width, height = self.snapshot.base.size
        offset = 0.3 + len(self.snapshot.boxes) % 8 / 40  # so that new boxes do not coincide
        x, y = round(width * offset), round(height * offset)
        self.add_box([x, y, x + width // 5 + 1, y + height // 4 + 1])

    def delete_selected_box(self) -> None:
        if (index := self.selected_index) is None:
            self.notice = gettext("Click a box first.")
            return
        boxes = self.snapshot.boxes[:index] + self.snapshot.boxes[index + 1 :]
        notice = gettext("Box {index} is deleted. Undo restores it.", index=index)
        self.commit(self.snapshot._replace(boxes=boxes), notice)

    def handle_key(self, key: str) -> None:
        """Typing on the canvas names the selected box. Enter ends the name, or else adds a box."""
        index = self.selected_index
        typed_name = None
        if index is not None and self.active_edit == ("rename", index):
            typed_name = self.snapshot.boxes[index].name
        if key == "Ctrl+z":
            self.step_history(-1)
        elif key == "Enter" and typed_name is None:
            self.add_default_box()
        elif key == "Enter":
            self.active_edit = None
        elif key == "Delete" or (key == "Backspace" and typed_name is None):
            self.delete_selected_box()
        elif index is not None and (key == "Backspace" or len(key) == 1):
            name = typed_name or ""
            self.rename_box(index, name[:-1] if key == "Backspace" else name + key)
            self.show_name(self.snapshot.boxes[index].name)

    def handle_name_change(self, change: Bunch) -> None:
        if not self.is_paused and self.name_field_index is not None:
            self.refresh(partial(self.rename_box, self.name_field_index, change.new))

    def handle_upload(self, change: Bunch) -> None:
        files = change.new
        if isinstance(files, dict):  # ipywidgets 7
            files = [{"name": name, **file} for name, file in files.items()]
        if files:
            self.refresh(partial(self.replace_photo, files[-1]["name"], files[-1]["content"]))
            self.upload.set_trait("value", type(change.new)())  # so that the same file can follow

    def replace_photo(self, name: str, content: bytes) -> None:
        try:
            scene = Scene([], image=Image.open(io.BytesIO(content)), name=name)
        except UnidentifiedImageError:
            raise ValueError(f"{name} cannot be read as an image. Use JPEG or PNG.") from None
        notice = (
            gettext("Undo brings back the last photo and its boxes.") if self.snapshot.boxes else ""
        )
        self.commit(AnnotationState.from_scene(scene), notice)
        self.gestures.zoom_state = None
        self.show_name("")


def label(
    photo: Scene | str | os.PathLike[str] | Image.Image | np.ndarray | torch.Tensor | None = None,
) -> Annotator:
    """Draw, name, move and delete GT boxes on a photo.

    Every change is saved in the directory `anchorviz_autosave`, beside the notebook. When the
    same cell runs again with the same `photo`, also after a kernel restart, the work is restored.

    Args:
        photo: An image path, a PIL image, an (H, W), (H, W, 3) or (3, H, W) array, or a Scene
            whose boxes are the starting point. With None, the user uploads a photo.

    Returns:
        A widget. Its `.scene` has the photo and the current boxes, (G, 4) xyxy in pixels.

    Raises:
        OSError: The path cannot be read as an image.
        ValueError: The array's shape or value range is not that of an image.
    """
    if isinstance(photo, Scene):
        return Annotator(photo)
    if isinstance(photo, str | os.PathLike):
        return Annotator(Scene([], image=Path(photo).expanduser(), name=Path(photo).name))
    return Annotator(Scene([], BLANK_SIZE if photo is None else None, photo))
