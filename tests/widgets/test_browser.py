"""What nbval cannot see: the JavaScript, the controls and the pointer, in real JupyterLab.

The tests fraction one page, since JupyterLab is slow to start. The last one restarts its kernel.
"""

import base64
import io
import json
from pathlib import Path

import lab
import nbformat
import numpy as np
import pytest
from looking import is_similar_color, make_solid_image
from PIL import Image
from playwright.sync_api import expect

import anchorviz as av
from anchorviz.widgets.live import SCRIPTS

LESSON_02 = nbformat.read(Path(__file__).parents[2] / "notebooks/02_anchors.ipynb", 4)
CELL_PICKER = next(cell.source for cell in LESSON_02.cells if "def draw_cell" in cell.source)
CELLS = {
    "explorer": """
import anchorviz as av
street = av.street(3, 5)
street.names = {0: "<b>$x$</b>"}
grid = av.jde_grid(street)
explorer = av.explore(av.jde, grid, street)""",
    "player": "player = av.play(av.greedy(street.boxes + 9, street))",
    "album": """
def page(photo="coffee"):
    scene = av.sample(photo)
    return av.mosaic(av.jde(av.grid(scene, 40, [(90, 90), (200, 260)]), scene))
album = av.Live(page, photo=["coffee", "rocket"])""",
    "slow": """
import time
slow = av.Live(lambda seconds=0: (street, str(time.sleep(seconds))), seconds=(0, 1))""",
    "failing": "failing = av.Live(lambda n=1: (street, str(1 / n)), n=(0, 1))",
    "annotator": "annotator = av.label(av.Scene([[40, 40, 300, 300]], (640, 400)))",
    "unmatched": """
scene = av.sample("street")
unmatched = av.explore(av.jde, av.jde_grid(scene), scene, fg=0.6)""",
    "picker": "import torch\n(width, height), shapes = scene.size, [(21, 64), (43, 128)]\n"
    + CELL_PICKER.replace("av.Live(", "picker = av.Live("),
}


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lab")
    lab.write_notebook(
        directory / "test.ipynb", *(f"{code}\n{name}" for name, code in CELLS.items())
    )
    expect.set_options(timeout=30_000)
    with lab.jupyter_lab(directory, dark=True, scale=2) as open_notebook:
        page = open_notebook("test.ipynb", touch=True)
        page.directory, page.requests_made = directory, []
        page.on("request", lambda request: page.requests_made.append(request.url))
        lab.command(page, "notebook:run-all-cells")
        expect(page.locator("canvas[data-serial]")).to_have_count(len(CELLS), timeout=180_000)
        yield page


def decode_data_url(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB")


class Widget:
    def __init__(self, page, name):
        self.page, self.name = page, name
        self.root = page.locator(".anchorviz-live").nth(list(CELLS).index(name))
        self.canvas, self.caption = self.root.locator("canvas"), self.root.locator(".caption")
        self.tip = self.root.locator(".screen-reader")
        page.mouse.move(0, 0)
        self.root.evaluate("element => element.scrollIntoView()")
        self.wait_until("{}.viewport.ratio == 2")

    def evaluate_python(self, expression):
        return lab.evaluate(self.page, expression.replace("{}", self.name))

    def wait_until(self, condition):
        """Wait for Python to reach a state, and for the canvas to show its last frame."""
        for _ in range(150):
            reached, serial = self.evaluate_python(f"[bool({condition}), {{}}.serial]")
            if reached and self.canvas.get_attribute("data-serial") == str(serial):
                return
            self.page.wait_for_timeout(100)
        pytest.fail(f"Timed out waiting for {condition}")

    def to_page(self, x, y):
        """Convert the first panel's image pixels to page coordinates."""
        box = self.canvas.bounding_box()
        zoom, left, top = self.evaluate_python(
            "[{}.frame.transforms[0].zoom, *{}.frame.transforms[0].origin]"
        )
        return box["x"] + left + x * zoom, box["y"] + top + y * zoom

    def capture_canvas(self):
        return decode_data_url(self.canvas.evaluate("canvas => canvas.toDataURL()"))

    def render_still(self):
        self.evaluate_python("{}.savefig('still.png', dpi=200)")
        return Image.open(self.page.directory / "still.png").convert("RGB")


def compute_difference(canvas, still):
    """Return the fraction of 16 x 16 patches that differ, ignoring the still's caption."""
    width, height = min(canvas.width, still.width), min(canvas.height, still.height)
    a, b = (np.array(i.crop((0, 0, width, height)).reduce(16), int) for i in (canvas, still))
    return (np.abs(a - b).max(2) > 30).mean()


def drag_slider(widget):
    handle = widget.root.locator(".noUi-handle").first.bounding_box()
    x, y = handle["x"] + handle["width"] / 2, handle["y"] + handle["height"] / 2
    lab.drag(widget.page, (x, y), (x - 25, y), steps=3)
    widget.wait_until("{}.values()['fg'] < 0.35")


def press_next(widget):
    widget.root.get_by_role("button", name="Next").click()
    widget.wait_until("{}.values()['step'] == 1")


def select_photo(widget):
    widget.root.locator("select").select_option("rocket")
    widget.wait_until("{}.values()['photo'] == 'rocket'")


@pytest.mark.parametrize(
    "name, move", [("explorer", drag_slider), ("player", press_next), ("album", select_photo)]
)
def test_canvas_matches_the_static_figure_after_a_control_changes(page, name, move):
    widget = Widget(page, name)
    before = widget.capture_canvas()
    move(widget)
    after, still = widget.capture_canvas(), widget.render_still()
    assert compute_difference(after, still) < 0.003 < 0.01 < compute_difference(before, still)
    assert widget.canvas.evaluate("c => c.width / c.clientWidth") == pytest.approx(2, abs=0.01)
    assert (
        widget.root.bounding_box()["height"]
        <= page.locator(".jp-Notebook").bounding_box()["height"]
    )


def test_hover_click_drag_and_keys(page):
    widget = Widget(page, "explorer")
    x1, y1, x2, _ = widget.evaluate_python("street.boxes[4].tolist()")
    x, y = widget.to_page(x1, y1 + 20)
    page.mouse.move(x + 1, y)
    expect(widget.tip).to_contain_text("GT 4 (<b>$x$</b>)")
    page.mouse.click(x + 1, y)
    expect(widget.caption).to_contain_text("GT 4 (<b>$x$</b>) has")
    assert widget.caption.evaluate("e => getComputedStyle(e).color") == "rgb(255, 255, 255)"

    lab.drag(page, widget.to_page((x1 + x2) / 2, 290), widget.to_page((x1 + x2) / 2 + 40, 290))
    widget.wait_until(f"abs({{}}.boxes[4, 0] - {x1} - 40) < 1")
    page.keyboard.press("Shift+ArrowLeft")
    widget.wait_until(f"{{}}.boxes[4, 0] - {x1} < 39")
    page.keyboard.press("ArrowRight")
    expect(widget.tip).to_contain_text("GT 0 ")
    page.keyboard.press("Enter")
    expect(widget.caption).to_contain_text("GT 0 ")
    page.keyboard.press("Escape")
    expect(widget.caption).to_be_empty()

    page.mouse.dblclick(x, y)
    widget.wait_until("{}.gestures.zoom_state")
    widget.root.get_by_title("Zoom out").click()
    widget.root.get_by_role("button", name="Reset boxes").click()
    widget.wait_until("not {}.gestures.zoom_state and {}.boxes.equal(street.boxes)")


def test_pinned_explanation_updates_with_a_slider(page):
    widget = Widget(page, "explorer")
    before = widget.evaluate_python("{}.values()")
    widget.evaluate_python("repr({}.pin(('object', 0)))")
    widget.root.locator(".noUi-handle").first.press("End")  # no IoU is above 1
    expect(widget.caption).to_contain_text("is unmatched. The assigner did not select it")
    widget.evaluate_python(
        f"[setattr({{}}.controls[name], 'value', v) for name, v in {before}.items()]"
    )
    widget.evaluate_python("repr({}.pin(None))")


def test_touch_scrolls_drags_and_taps(page):
    widget, session = Widget(page, "explorer"), page.context.new_cdp_session(page)
    x1, _, x2, _ = widget.evaluate_python("street.boxes[4].tolist()")

    def swipe(x, y, right, down):
        for kind, fraction in [("touchStart", 0), *(("touchMove", n / 4) for n in range(1, 5))]:
            points = [{"x": x + right * fraction, "y": y + down * fraction}]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            page.wait_for_timeout(30)
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    top, person = widget.canvas.bounding_box()["y"], widget.to_page((x1 + x2) / 2, 295)
    swipe(*person, 6, 5)
    widget.wait_until("{}.pinned and {}.boxes.equal(street.boxes)")
    swipe(*person, 0, -60)
    widget.wait_until("not {}.boxes.equal(street.boxes)")
    assert widget.canvas.bounding_box()["y"] == top
    swipe(*widget.to_page(20, 80), 0, -70)
    page.wait_for_function(
        "([c, top]) => c.getBoundingClientRect().y < top - 20",
        arg=[widget.canvas.element_handle(), top],
    )


def get_notebook_state(page):
    """Return the cell types, the number of selected cells and the active cell's index."""
    return page.evaluate(
        """() => {
            const notebook = jupyterapp.shell.currentWidget.content;
            const types = notebook.widgets.map((cell) => cell.model.type);
            return [types, notebook.selectedCells.length, notebook.activeCellIndex];
        }"""
    )


def test_typing_after_shift_drag_names_the_box_and_triggers_no_lab_shortcut(page):
    Widget(page, "failing").canvas.click()  # Shift + click in another cell extends Lab's selection
    widget = Widget(page, "annotator")
    page.keyboard.down("Shift")
    lab.drag(page, widget.to_page(100, 100), widget.to_page(200, 200))
    page.keyboard.up("Shift")
    widget.wait_until("len({}.scene.boxes) == 2")
    page.keyboard.type("bad max")
    assert get_notebook_state(page)[:2] == [["code"] * len(CELLS), 1]
    widget.wait_until("{}.scene.label(1) == 'bad max'")


@pytest.mark.parametrize("selector, name", [("canvas", "行人"), ("input[type=text]", "汽车")])
def test_input_method_composition_names_the_box(page, selector, name):
    widget = Widget(page, "annotator")
    lab.evaluate(page, "annotator.refresh(annotator.add_default_box)")
    lab.evaluate(page, "annotator.show_name('')")
    root = page.locator(".anchorviz-live", has=page.locator(".widget-upload"))
    expect(root.get_by_placeholder("name")).to_have_value("")
    root.locator(selector).focus()
    session = page.context.new_cdp_session(page)
    for pinyin, character in zip(["xing", "ren"], name):
        composition = {"text": pinyin, "selectionStart": len(pinyin), "selectionEnd": len(pinyin)}
        session.send("Input.imeSetComposition", composition)
        session.send("Input.insertText", {"text": character})
    widget.wait_until(f"{{}}.scene.label(-1) == {name!r}")
    assert get_notebook_state(page)[:2] == [["code"] * len(CELLS), 1]


@pytest.mark.parametrize(
    "name, selector",
    [
        ("album", "select"),
        ("annotator", "input[type=text]"),
        ("explorer", ".noUi-handle"),
        ("player", "button"),
    ],
)
def test_keys_in_a_control_trigger_no_lab_shortcut(page, name, selector):
    widget = Widget(page, name)
    control = widget.root.locator(selector).first
    control.focus()
    before = get_notebook_state(page)
    for key in ("a", "m", "ArrowUp", "ArrowDown"):
        page.keyboard.press(key)
    assert get_notebook_state(page) == before
    expect(control).to_be_focused()
    if selector == "select":
        widget.wait_until("{}.values()['photo'] == 'rocket'")


@pytest.mark.parametrize("name, selector", [("album", "select"), ("explorer", "canvas")])
def test_ctrl_s_in_a_widget_saves_the_notebook(page, name, selector):
    Widget(page, name).root.locator(selector).focus()
    with page.expect_request(lambda request: request.method == "PUT", timeout=10_000):
        page.keyboard.press("Control+s")


def get_label_centers(widget):
    """Return the page position of each GT label, by GT index."""
    expression = "[(t.tags, t.boxes.tolist()) for t in {}.frame.display_lists[0].hit_regions][-1]"
    origin = widget.canvas.bounding_box()
    return {
        tag[1]: (origin["x"] + (x1 + x2) / 2, origin["y"] + (y1 + y2) / 2)
        for tag, (x1, y1, x2, y2) in zip(*widget.evaluate_python(expression))
        if tag
    }


def test_labels_stay_in_position_under_the_pointer(page):
    widget = Widget(page, "unmatched")
    centers = get_label_centers(widget)
    for gt_index in widget.evaluate_python("av.jde(av.jde_grid(scene), scene, fg=0.6).lost"):
        page.mouse.move(*centers[gt_index])
        widget.wait_until(f"{{}}.gestures.hover and {{}}.gestures.hover.tag[1] == {gt_index}")
        assert get_label_centers(widget) == centers
        page.mouse.click(*centers[gt_index])
        widget.wait_until(f"{{}}.pinned == ('object', {gt_index})")
    page.keyboard.press("Escape")


IS_ON_SCREEN = """([root, text]) => [...root.querySelectorAll("*")].some((element) => {
    if (element.children.length || element.textContent !== text) return false;
    const { top, bottom, height } = element.getBoundingClientRect();
    const notebook = root.closest(".jp-WindowedPanel-outer").getBoundingClientRect();
    return height > 1 && top >= notebook.top && bottom <= notebook.bottom;
})"""


@pytest.mark.parametrize("width", [1280, 600])
def test_explanation_of_a_click_is_on_screen(page, width):
    page.set_viewport_size({"width": width, "height": 720})
    widget = Widget(page, "unmatched")
    widget.wait_until(f"({{}}.viewport.width < 600) == {width == 600}")
    widget.root.evaluate(
        "e => { e.scrollIntoView(); e.closest('.jp-WindowedPanel-outer').scrollBy(0, -150) }"
    )
    page.mouse.click(*get_label_centers(widget)[0])
    widget.wait_until("{}.pinned == ('object', 0)")
    is_on_screen = page.evaluate(
        IS_ON_SCREEN, [widget.root.element_handle(), widget.caption.text_content()]
    )
    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 1280, "height": 720})
    assert is_on_screen


def test_second_view_crops_neither_view(page):
    widget = Widget(page, "unmatched")
    widget.wait_until("{}.viewport.width > 600")
    widget.root.locator(".noUi-handle").first.focus()
    lab.command(page, "notebook:create-output-view")
    second_view = page.locator(".jp-LinkedOutputView")
    expect(second_view.locator("canvas[data-serial]")).to_be_visible()
    page.wait_for_timeout(1000)
    widget.wait_until("True")
    overflow = "c => c.getBoundingClientRect().right - c.parentNode.getBoundingClientRect().right"
    overflows = [view.locator("canvas").evaluate(overflow) for view in (widget.root, second_view)]
    displayed_width, frame_width = (
        widget.canvas.bounding_box()["width"],
        widget.evaluate_python("{}.frame.width"),
    )
    page.evaluate(
        "[...jupyterapp.shell.widgets('main')].find((w) => !w.sessionContext && w.isVisible)"
        ".dispose()"
    )
    assert max(overflows) <= 0 and displayed_width == pytest.approx(frame_width, abs=1)


def test_lesson_02_marks_the_selected_cell_and_arrow_keys_move_it(page):
    widget = Widget(page, "picker")
    page.mouse.click(*widget.to_page(300, 80))
    widget.wait_until("{}.rows[0][0].title.startswith('row 2, column 9:')")
    for key in ("ArrowRight", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    widget.wait_until("{}.rows[0][0].title.startswith('row 4, column 10:')")
    assert [[320, 128, 352, 160]] in widget.evaluate_python(
        "[m.xy.tolist() for m in {}.rows[0][0].marks]"
    )


def test_full_screen_and_narrow_window(page):
    widget = Widget(page, "player")
    widget.root.get_by_role("button", name="Full screen").click()
    widget.wait_until("{}.viewport.width > 1050")
    assert widget.root.evaluate(
        "e => e === document.fullscreenElement && e.scrollHeight <= innerHeight"
    )
    widget.root.get_by_role("button", name="Full screen").click()
    page.wait_for_function("!document.fullscreenElement")
    page.set_viewport_size({"width": 900, "height": 720})  # with the side bar, under 600 are left
    widget.wait_until("{}.frame.transforms[1].clip[1] > {}.frame.transforms[0].clip[3]")
    assert widget.canvas.evaluate("c => c.parentNode.scrollWidth <= c.parentNode.clientWidth")
    page.set_viewport_size({"width": 1280, "height": 720})


def test_errors_show_saved_notebook_has_stills_and_no_network_is_used(page):
    widget = Widget(page, "failing")
    widget.root.locator(".noUi-handle").press("ArrowLeft")
    expect(widget.caption).to_contain_text("ZeroDivisionError")
    lab.command(page, "docmanager:save")
    saved = (page.directory / "test.ipynb").read_text()
    assert saved.count('"image/jpeg": "') == len(CELLS) and "widget-view" not in saved
    local = ("http://127.0.0.1", "blob:", "data:")
    assert [url for url in page.requests_made if not url.startswith(local)] == []


def test_lab_shows_busy_only_for_slow_callbacks(page):
    widget = Widget(page, "slow")
    page.evaluate(
        """() => {
            const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
            window.states = [];
            kernel.iopubMessage.connect((_, { content, parent_header }) => {
                if (parent_header.msg_type === "comm_msg") states.push(content.execution_state);
            });
        }"""
    )
    widget.root.locator(".noUi-handle").press("ArrowRight")
    widget.wait_until("{}.values()['seconds'] == 1")
    page.wait_for_function("states.filter(Boolean).slice(-2).join() === 'busy,idle'")
    page.evaluate("states.length = 0")
    for _ in range(5):  # the kernel answers each of these pings at once
        widget.root.locator(".noUi-handle").press("a")
    page.wait_for_function("states.includes('idle')")
    page.wait_for_timeout(500)
    states = [state for state in page.evaluate("states") if state]
    assert states[-1] == "idle" and states.count("busy") < states.count("idle")


UPDATE_TRAITS_SCRIPT = """async ([script, states, order]) => {
    const url = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
    const [state, listeners, el] = [{ ...states[0] }, {}, document.createElement("div")];
    const model = { get: (name) => state[name], on: (name, f) => (listeners[name] = f), send() {} };
    const stop = (await import(url)).default().render({ model, el });
    const canvas = el.querySelector("canvas");
    const pause = () => new Promise((resolve) => setTimeout(resolve, 50));
    const seen = [];
    async function recordPixel(serial) {
        await pause();
        for (let i = 0; i < 400 && serial && canvas.dataset.serial != serial; i++) await pause();
        const color = [...canvas.getContext("2d").getImageData(200, 200, 1, 1).data];
        seen.push([Number(canvas.dataset.serial), color.slice(0, 3)]);
    }
    await recordPixel(1);
    for (const name of order) {
        state[name] = states[1][name];
        listeners[`change:${name}`]();
        await recordPixel(name === order[1] && 2);
    }
    stop();
    return seen;
}"""


@pytest.mark.parametrize("order", [("frame", "photos"), ("photos", "frame")])
def test_frame_uses_its_own_photo_in_either_arrival_order(page, order):
    live = av.Live(
        lambda color: av.Scene([], image=make_solid_image((64, 48), color)), color=["red", "blue"]
    )
    states = [live.canvas.get_state(["frame", "photos", "texts"])]
    live.controls["color"].value = "blue"
    states.append({"frame": live.canvas.frame, "photos": live.canvas.photos})
    assert [json.loads(state["frame"])["serial"] for state in states] == [1, 2]
    seen = page.evaluate(UPDATE_TRAITS_SCRIPT, [live.canvas._esm, states, order])
    expected_colors = {1: (255, 0, 0), 2: (0, 0, 255)}
    assert seen[-1][0] == 2 and all(
        is_similar_color(color, expected_colors[serial]) for serial, color in seen
    )


PAINT_SCRIPT = """([script, frame, scale]) => {
    const canvas = document.createElement("canvas");
    new Function(`${script}; return paintFrame`)()(canvas, frame, new Map(), scale);
    return canvas.toDataURL();
}"""


@pytest.mark.parametrize("pixel_ratio", [1, 2, 3])
def test_discs_keep_position_and_size_at_any_pixel_ratio(page, pixel_ratio):
    discs = {"kind": "discs", "fill": "#000000", "width": 1, "dash": []}
    frame = {"width": 60, "height": 30, "marks": [discs | {"xy": [123, 157, 45, 448, 102, 45]}]}
    url = page.evaluate(PAINT_SCRIPT, [SCRIPTS[0].read_text(), frame, pixel_ratio / 2])
    coverage = 1 - np.array(decode_data_url(url).convert("L")) / 255
    pixel_centers = (np.indices(coverage.shape)[::-1] + 0.5) / pixel_ratio
    for half, center in (
        (pixel_centers[0] < 30, (12.3, 15.7)),
        (pixel_centers[0] > 30, (44.8, 10.2)),
    ):
        assert np.average(pixel_centers[:, half], 1, coverage[half]) == pytest.approx(
            center, abs=0.26
        )
        assert coverage[half].sum() / pixel_ratio**2 == pytest.approx(np.pi * 4.5**2, rel=0.05)


def test_widget_reports_a_kernel_restart(page):
    notice = Widget(page, "explorer").root.get_by_role("alert")
    expect(notice).to_have_count(0)
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.restart()")
    expect(notice).to_contain_text("run this cell again")
