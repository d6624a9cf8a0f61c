PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
LOWEST := build/lowest

WEIGHTS := .venv/weights

# The tests start many processes, and each would otherwise compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install develop demo test lint pytest lowest wheels
install: .venv/installed
develop: .venv/installed-dev

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed | $(BIN)/uv
	$(PIP) --editable '.[dev]'
	touch $@

# DATA reaches the shell as a variable, so that spaces and quotes in it stay part of the name.
demo: export DEMO_DATA = $(or $(value DATA),demo/synthetic)
demo: install
ifndef DATA
	$(BIN)/python examples/synthetic.py demo/synthetic
endif
	$(BIN)/sportlens train "$$DEMO_DATA" -o demo/model --overwrite
	@# Data with no test or val split has nothing left to score, which evaluate says.
	-$(BIN)/sportlens evaluate demo/model "$$DEMO_DATA" --report demo/evaluation.report.html
	@# Unreadable files make predict exit with 1, after it has answered for the rest.
	$(BIN)/sportlens predict -m demo/model "$$DEMO_DATA" > demo/predictions.txt || test -s demo/predictions.txt
	@head -n 6 demo/predictions.txt
	@echo "All predictions: demo/predictions.txt. The report: demo/model.report.html"
ifndef DATA
	@echo "These images are synthetic. For your own: make demo DATA=folder"
endif

lint: develop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lowest lint wheels
	$(MAKE) pytest

# The pose network's makers also publish it in this wheel, of which nothing else is used.
$(WEIGHTS)/pose_landmark_full.tflite: | .venv/installed
	$(BIN)/pip download --quiet --no-deps --only-binary :all: --python-version 3.11 \
		--platform manylinux_2_28_x86_64 --dest $(WEIGHTS) mediapipe==0.10.21
	$(BIN)/python -c "import glob, pathlib, zipfile; \
		wheel = zipfile.ZipFile(glob.glob('$(WEIGHTS)/*.whl')[0]); \
		pathlib.Path('$@').write_bytes(wheel.read('mediapipe/modules/pose_landmark/$(@F)'))"
	rm $(WEIGHTS)/*.whl

pytest lowest: export SPORTLENS_WEIGHTS = $(abspath $(WEIGHTS))
pytest lowest: $(WEIGHTS)/pose_landmark_full.tflite

pytest: develop
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

$(BIN)/uv: | .venv/installed
	$(PIP) uv

# The wheel with no extra, in a new environment, at the lowest versions that pyproject.toml admits.
lowest: | $(BIN)/uv
	rm -rf $(LOWEST)
	$(BIN)/uv build --quiet --wheel --out-dir $(LOWEST)/dist
	$(BIN)/uv venv --quiet --python $(BIN)/python $(LOWEST)/env
	$(BIN)/uv pip install --quiet --python $(LOWEST)/env --resolution lowest-direct \
		--requirements pyproject.toml $(LOWEST)/dist/*.whl
	PYTHONPATH=examples $(LOWEST)/env/bin/python tests/smoke.py

# A plain install needs no compiler. For each platform and Python, take the versions that pip would
# choose, and require a wheel of each. Nothing is installed. PyAV's wheels need macOS 14.
PLATFORMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc
PYTHONS := 3.11 3.12 3.13 3.14
WHEELS := $(foreach python,$(PYTHONS),$(PLATFORMS:%=wheels/$(python)/%))
RESOLVE = MACOSX_DEPLOYMENT_TARGET=14.0 $(BIN)/uv pip compile --quiet --python $(BIN)/python \
	--python-version $(notdir $(@D)) --python-platform $(@F)

# These wait for the network and not for a core, so they all run at once.
wheels: | $(BIN)/uv
	@$(MAKE) --silent --jobs $(words $(WHEELS)) $(WHEELS)

.PHONY: $(WHEELS)
$(WHEELS):
	mkdir -p build/$(@D)
	$(RESOLVE) --upgrade pyproject.toml --output-file build/$@.txt
	$(RESOLVE) --only-binary :all: --no-deps build/$@.txt > /dev/null
