# Needs only Python 3.11 or newer, git and make. Without uv on the PATH, it installs one in .tools.
PYTHON ?= python3
UV := $(shell command -v uv || echo .tools/bin/uv)
# uv does not read pip's settings. A folder of wheels can hold a build of torch without CUDA.
SYNC := $(UV) sync --inexact --compile-bytecode $(addprefix --find-links ,$(PIP_FIND_LINKS))

.PHONY: setup demo test test-slow lint

setup: $(UV)
	$(SYNC) --extra grib --extra geotiff $(MORE_EXTRAS)

demo: setup
	.venv/bin/phaedra demo --out demo --overwrite

# The tests' models are too small to use a second thread, so each core gets a process.
# The files keep their order, in which the quickest come last and even out the processes.
PYTEST := OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test test-slow: MORE_EXTRAS = --extra vtk --extra onnx
test: setup
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports --no-cache
	.venv/bin/mypy

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
