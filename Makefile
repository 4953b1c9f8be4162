PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The package index of another PyTorch build, for an older GPU or driver.
TORCH_INDEX ?=
INSTALLED := $(VENV)/.installed$(if $(TORCH_INDEX),-$(notdir $(TORCH_INDEX:/=)))
PIP_INSTALL := $(BIN)/python -m pip install --quiet
MIN_TORCH := $(shell sed -n 's/.*"torch>=\(.*\)".*/\1/p' pyproject.toml)
FIND_TORCH := import os, sys, torch; \
	assert torch.__version__ >= "$(MIN_TORCH)" and not os.path.samefile(sys.prefix, "$(VENV)"); \
	print(os.path.dirname(torch.__path__[0]))
FIND_VERSION := from importlib.metadata import version; print(version("torch"))
FIND_PACKAGES := import sysconfig; print(sysconfig.get_path("purelib"))

# For `make paper` and `make ablation`. SETUP_FLAGS go to setup_data.py; TRAIN_FLAGS and BUDGET, such
# as "--max_steps 1500", to train.py.
SEEDS ?= 6
NAME ?= $@
DATA_DIR ?= data
SAVE_DIR ?= save
SWEEP_FLAGS = -n $(NAME) --num_seeds $(SEEDS) --data_dir "$(DATA_DIR)" --save_dir "$(SAVE_DIR)" \
	$(TRAIN_FLAGS) $(BUDGET)

.PHONY: demo test lint install features paper ablation

demo: $(INSTALLED)
	$(BIN)/spanqa demo

test: $(INSTALLED)
	$(BIN)/python -m pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(INSTALLED)

# PyTorch goes first, so that no other package chooses its build. Without TORCH_INDEX, a recent
# one that $(PYTHON) already has is linked into the environment.
$(INSTALLED): requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV) >/dev/null 2>&1 || { $(PYTHON) -m venv --without-pip $(VENV) && \
		$(PYTHON) -m pip --python $(BIN)/python install --quiet pip; }
	@torch_directory=$(if $(TORCH_INDEX),,$$($(PYTHON) -c '$(FIND_TORCH)' 2>/dev/null)); \
	if [ -n "$$torch_directory" ]; then \
		echo "Using the PyTorch in $$torch_directory" >&2; \
		echo "$$torch_directory" > "$$($(BIN)/python -c '$(FIND_PACKAGES)')/installed-torch.pth"; \
	else \
		$(PIP_INSTALL) $$(grep '^torch==' requirements.txt) \
			$(if $(TORCH_INDEX),--force-reinstall --index-url $(TORCH_INDEX)); \
	fi
	sed "s/^torch==.*/torch==$$($(BIN)/python -c '$(FIND_VERSION)')/" requirements.txt \
		> $(VENV)/requirements.txt
	$(PIP_INSTALL) --requirement $(VENV)/requirements.txt --editable .
	touch $@

features: $(INSTALLED)
	@if [ -f "$(DATA_DIR)/train.npz" ] && [ -f "$(DATA_DIR)/vectors.npz" ]; \
	then echo "Using the features in $(DATA_DIR). To prepare them again, run setup_data.py." >&2; \
	else $(BIN)/spanqa setup_data --data_dir "$(DATA_DIR)" $(SETUP_FLAGS); fi

paper: features
	$(BIN)/spanqa seeds $(SWEEP_FLAGS)

ablation: features
	$(BIN)/spanqa ablation $(SWEEP_FLAGS)
