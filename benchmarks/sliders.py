"""From a mouse move to new pixels, in real JupyterLab in Chromium.

With --lessons, it times every widget of every lesson instead, which takes about eight minutes.
With --sharp, the screen has twice the pixels each way. --plain leaves out our server settings.
"""

import re
import statistics
import sys
import tempfile
from pathlib import Path

import nbformat
from timing import print_heading

from anchorviz.course.editions import load_lessons

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
import lab  # noqa: E402

SETUP = """
import torch
import anchorviz as av
scene = av.street(0, 50, (1088, 608))
grid = av.jde_grid(scene)
scene.image.save("street.jpg")
def predict(grid, scene):
    nearest = torch.cdist(grid.centres, av.convert(scene, "xyxy", "cxcywh")[:, :2]).argmin(1)
    boxes = av.decode(scene.boxes[nearest], 0.2 * torch.randn(len(grid), 4, device=av.device))
    return {"boxes": boxes, "scores": torch.rand(len(grid), 80, device=av.device)}
crowd = av.street(0, 100, (640, 640))
points = av.points(crowd, [8, 16, 32])
outputs = predict(points, crowd)
files = [av.Scene(scene.boxes, scene.size, "street.jpg") for _ in range(40)]
"""
RULES = ("jde", "greedy", "threshold", "atss", "task_aligned")
SLID = {
    **{f"`explore`, {rule}": f"av.explore(av.{rule}, grid, scene)" for rule in RULES},
    "`explore`, simota": "av.explore(av.simota, grid, scene, **predict(grid, scene))",
    **{
        f"`explore`, {rule}, 8,400 x 100": f"av.explore(av.{rule}, points, crowd, **outputs)"
        for rule in ("task_aligned", "simota")
    },
    "`explore`, detr, 300 x 100": (
        "av.explore(av.detr, outputs['boxes'][::28], crowd, scores=outputs['scores'][::28])"
    ),
    "`play`, greedy": "av.play(av.greedy(grid, scene), 26)",
    "An audit's sliders, 600 images": "av.audit([scene] * 600).explore()",
    "An audit's `browse`, 1088x608 JPEGs": "av.audit(files).browse()",
}
WATCH = """() => {
    window.painted = 0;
    for (const type of ["pointermove", "change"]) {
        addEventListener(type, (event) => (window.moved = event.timeStamp), true);
    }
    new MutationObserver(() => requestAnimationFrame(() => (window.painted = performance.now())))
        .observe(document.body, { subtree: true, attributeFilter: ["data-serial"] });
    window.latency = () => new Promise((done) => {
        const look = () => {
            if (painted > moved) done(painted - moved);
            else if (performance.now() - moved > 800) done(null);  // that move changed nothing
            else setTimeout(look, 20);
        };
        look();
    });
}"""
FIND_BOX = """(canvas) => {
    const { left, top, right, bottom } = canvas.getBoundingClientRect();
    const positions = [];
    for (let clientY = top; clientY < bottom; clientY += 9) {
        for (let clientX = left; clientX < right; clientX += 9) {
            canvas.onpointermove({ isPrimary: true, pointerType: "touch", clientX, clientY });
            if (canvas.style.cursor === "move") positions.push([clientX, clientY]);
        }
    }
    return positions[positions.length >> 1];
}"""
IDLE = "jupyterapp.shell.currentWidget.sessionContext.session.kernel.status === 'idle'"


def run_all(open_notebook, name):
    page = open_notebook(name)
    page.evaluate(WATCH)
    lab.command(page, "notebook:run-all-cells")
    page.wait_for_function(IDLE)
    page.wait_for_timeout(1500)
    cells = page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output["output_type"] == "error"], name
    return page


def close(page):
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.close()


def in_view(page, target):
    target.evaluate("element => element.scrollIntoView({block: 'center'})")
    page.wait_for_timeout(300)
    return target.bounding_box()


def spread(moves):
    """Long jumps from 0 to 1, each to a new position, so that no picture comes from a cache."""
    return [move * 0.618 % 1 for move in range(moves)]


def time_each(page, act, choices):
    times = []
    for choice in choices:
        act(choice)
        times.append(page.evaluate("latency()"))
        page.wait_for_timeout(40)  # Lab is still busy with the kernel's change of status
    return [time for time in times if time is not None]


def time_moves(page, left, width, y, moves):
    return time_each(page, lambda share: page.mouse.move(left + width * share, y), spread(moves))


def time_slider(page, track, moves):
    box = in_view(page, track)
    track.locator(".noUi-handle").hover()
    page.mouse.down()
    y = box["y"] + box["height"] / 2
    times = time_moves(page, box["x"] + 0.1 * box["width"], 0.8 * box["width"], y, moves)
    page.mouse.up()
    return times


def time_menu(page, menu):
    in_view(page, menu)
    count, start = menu.evaluate("menu => [menu.length, menu.selectedIndex]")
    choices = [(start + step) % count for step in range(1, max(count, 6) + 1)]
    return time_each(page, lambda index: menu.select_option(index=index), choices)


def time_pointing(page, canvas, moves):
    box = in_view(page, canvas)
    y = box["y"] + box["height"] / 2
    return time_moves(page, box["x"] + 0.1 * box["width"], 0.5 * box["width"], y, moves)


def time_dragging(page, canvas, moves):
    in_view(page, canvas)
    if not (position := canvas.evaluate(FIND_BOX)):
        return []
    page.mouse.move(*position)
    page.mouse.down()
    times = time_moves(page, position[0] - 80, 160, position[1], moves)
    page.mouse.up()
    return times


def report(name, times):
    if len(times) > 1:  # else it offers nothing to point at or to drag
        p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
        print(f"| {name} | {statistics.median(times):.0f} | {p95:.0f} |", flush=True)


def large_scenes(directory, open_notebook):
    lab.write_notebook(directory / "large.ipynb", SETUP, *SLID.values())
    page = run_all(open_notebook, "large.ipynb")
    widgets = page.locator(".anchorviz-live")
    for number, name in enumerate(SLID):
        report(name, time_slider(page, widgets.nth(number).locator(".noUi-base").first, 32))
    canvas = widgets.first.locator("canvas")
    report("`explore`, jde, pointing", time_pointing(page, canvas, 32))
    report("`explore`, jde, dragging", time_dragging(page, canvas, 32))
    close(page)


def every_use(page, widget):
    """The name and the times of each way to use a widget."""
    for slider in widget.locator(".widget-slider").all():
        label = slider.locator(".widget-label").inner_text()
        yield f"`{label}`", time_slider(page, slider.locator(".noUi-base"), 12)
    for menu in widget.locator(".widget-dropdown").all():
        label = menu.locator(".widget-label").inner_text()
        yield f"menu `{label}`", time_menu(page, menu.locator("select"))
    yield "pointing", time_pointing(page, widget.locator("canvas"), 6)
    yield "dragging", time_dragging(page, widget.locator("canvas"), 12)


def every_lesson(directory, open_notebook):
    for name, notebook in load_lessons(solved=True).items():
        for cell in notebook.cells:
            cell.source = re.sub(r"(?m)^STEPS = \d+", "STEPS = 62", cell.source)
        nbformat.write(notebook, directory / name)
        page = run_all(open_notebook, name)
        for number, widget in enumerate(page.locator(".anchorviz-live").all(), 1):
            for use, times in every_use(page, widget):
                report(f"Lesson {name[:2]}, widget {number}, {use}", times)
            assert not widget.locator(".failed").count(), (name, number)
        close(page)


if __name__ == "__main__":
    print_heading("Widget", "Median, ms", "p95, ms")
    work = every_lesson if "--lessons" in sys.argv else large_scenes
    set_up = {"scale": 2 if "--sharp" in sys.argv else 1, "plain": "--plain" in sys.argv}
    with tempfile.TemporaryDirectory() as directory, lab.jupyter_lab(directory, **set_up) as opener:
        work(Path(directory), opener)
