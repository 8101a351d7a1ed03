import os

import matplotlib
import pytest
import torch
from PIL import Image

from anchorviz.utils.i18n import activate_language

collect_ignore = ["course/saved"]  # notebooks that a release saved, which nbval must not rerun
matplotlib.use("Agg")
# Ultralytics reads these on import. Without them, it resolves host names and runs pip.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported
DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.mps.is_available()


@pytest.fixture(params=DEVICES)
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def ultralytics(tmp_path_factory):
    open_image = Image.open
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YOLO_CONFIG_DIR", str(tmp_path_factory.mktemp("ultralytics")))
        library = pytest.importorskip("ultralytics")
        pytest.importorskip("ultralytics.models")
    Image.open = open_image  # Ultralytics replaces it, which would affect other tests
    return library


@pytest.fixture
def reset_kernel_state(tmp_path, monkeypatch):
    from anchorviz.course.grading import record

    monkeypatch.chdir(tmp_path)
    record.latest_records.clear()
    yield
    record.latest_records.clear()
    torch.set_default_device(None)


@pytest.fixture(autouse=True)
def restore_language():
    with matplotlib.rc_context():  # av.set_language changes the fonts
        yield
    activate_language("en")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
