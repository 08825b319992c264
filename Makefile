SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))
# The first that fits: macOS's own python3 is 3.9.
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11; do \
	$$name -c '$(SUPPORTED)' 2>/dev/null && echo $$name && break; done)
# Set this to PyTorch's CPU index to save 3 GB on Linux without a GPU.
TORCH_INDEX ?=
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint requirements.txt

.PHONY: run test venv lock

run: .venv/installed
	$(BIN)/python app.py

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q

venv:
	@$(or $(PYTHON),false) -c '$(SUPPORTED)' || { \
		echo 'Talking needs Python 3.11, 3.12 or 3.13. Install one (on macOS: brew install python@3.13),' \
			'or name it: make run PYTHON=/path/to/python3.13' >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

# A .venv is made anew if it is missing, or if its Python is too old or gone.
NO_VENV := $(shell $(BIN)/python -c 'import pip; $(SUPPORTED)' 2>/dev/null || echo venv)

.venv/installed: pyproject.toml requirements.txt $(NO_VENV)
	$(if $(TORCH_INDEX),$(INSTALL) --no-deps --index-url $(TORCH_INDEX) torch)
	$(INSTALL) -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) -e '.[dev]'
	touch $@

# Brings requirements.txt into line with pyproject.toml; UPGRADE=--upgrade also takes the newest releases.
# It is resolved with what a Space adds. Torch's CUDA libraries are left out, since each build of torch names its own.
SPACE := gradio[oauth,mcp]==$(shell sed -n 's/^sdk_version: //p' README.md) spaces torch==2.13.0
# OpenCV 5.1 has no wheel for macOS 14.
MAC := opencv-python-headless<5.1;sys_platform=="darwin"
UV ?= $(BIN)/uv
lock:
	cp requirements.txt .venv/lock.txt
	printf '%s\n' $(foreach wanted,$(SPACE) $(MAC),'$(wanted)') | $(UV) pip compile pyproject.toml - $(UPGRADE) \
		--quiet --universal --python-version 3.11 --no-annotate --custom-compile-command 'make lock' -o .venv/lock.txt
	grep -vE '^(nvidia-|cuda-|triton=|spaces=)' .venv/lock.txt > requirements.txt
