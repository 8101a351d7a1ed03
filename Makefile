PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
COURSE_LANG ?= en
# Each language has its own copy of the course.
COURSE := course$(addprefix /,$(filter-out en,$(COURSE_LANG)))
# Kernels are started as "python", which must be this environment's.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: lab solved test lint notebooks translations handouts bench gpu

lab: .venv/course  ## Open your own copy of the student edition, in course/
	$(BIN)/anchorviz --lang $(COURSE_LANG) $(COURSE) -- $(LAB)

solved: .venv/course  ## The same for the solved edition
	$(BIN)/anchorviz --lang $(COURSE_LANG) --solved $(COURSE)/solved -- $(LAB)

handouts: .venv/course
	$(BIN)/anchorviz --lang $(COURSE_LANG) --handouts handouts

# One worker per core, each with one thread. nbval needs a notebook's cells on one worker.
test: .venv/tests
	command -v "$${CHROMIUM:-chromium}" || $(BIN)/playwright install chromium
	OMP_NUM_THREADS=1 $(BIN)/pytest --nbval --nbval-current-env -n 2 --dist loadfile

lint: .venv/tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: .venv/course  ## Run the lessons, and store their outputs
	$(BIN)/python tests/support/refresh_notebooks.py

translations: .venv/course  ## Update the catalogs from the English text; NEW=ja starts a language
	$(BIN)/python tests/support/catalogs.py $(NEW)

bench: .venv/bench
	$(BIN)/python benchmarks/matching.py
	$(BIN)/python benchmarks/dynamic.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/datasets.py $(MOT)
	$(BIN)/python benchmarks/sliders.py

# This installs nothing, so that it uses the host's own torch: run pip install -e ".[test]" first.
gpu: PYTHON = python3
gpu: export PYTHONPATH := $(CURDIR):$(PYTHONPATH)
gpu: export ANCHORVIZ_DEVICE := cuda
gpu:  ## The kernels against the reference, the tests that need no browser, and the benchmarks
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'torch finds no GPU'"
	$(PYTHON) -m pytest tests/backends
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest --nbval --nbval-current-env -n auto --dist loadfile \
		--ignore tests/backends --ignore-glob '*browser.py' --ignore-glob '*/test_site.py'
	$(PYTHON) benchmarks/matching.py
	$(PYTHON) benchmarks/dynamic.py
	$(PYTHON) benchmarks/scaling.py

.venv/course: requirements.txt pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -r requirements.txt
	touch $@

.venv/tests: .venv/course
	$(BIN)/pip install -e ".[test]"
	touch $@

# The peers pin old versions of everything, so only what they lack here is installed beside them.
.venv/bench: .venv/tests
	$(BIN)/pip install pandas loguru tabulate
	$(BIN)/pip install --no-deps d2l==1.0.3 pixeltable-yolox
	touch $@
