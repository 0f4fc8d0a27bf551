# onnxruntime has no build for a newer Python yet.
PYTHON ?= python$(shell cat .python-version)
GPU ?= cuda
EXTRAS = plot,pretrained,serve,train
# The tests' networks are tiny, so further threads would only spin.
PYTEST = OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive .venv/bin/pytest --numprocesses 2 --dist worksteal

.PHONY: demo test test-quick lint reference lock gpu-check

demo: .venv-demo/installed
	PATH="$(CURDIR)/.venv-demo/bin:$$PATH" sh examples/demo.sh

test: lint
	$(PYTEST)

test-quick: .venv/installed
	$(PYTEST) -m 'not slow'

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

reference: .venv/installed
	.venv/bin/python docs/generate_reference.py > docs/python.md

lock:
	$(PYTHON) -m venv --clear .venv-lock
	.venv-lock/bin/pip install --quiet '.[$(EXTRAS)]' --group dev
	echo '# The versions that `make test` installs. `make lock` writes this file.' > requirements.lock
	.venv-lock/bin/pip freeze --exclude agree-decode >> requirements.lock

gpu-check: .venv-gpu/installed
	.venv-gpu/bin/agree-decode info --device $(GPU)
	.venv-gpu/bin/pytest -m cuda --gpu $(GPU)
	.venv-gpu/bin/python benchmarks/gpu.py --device $(GPU)

.venv-gpu/installed: pyproject.toml
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/pip install --quiet --editable '.[cuda,$(EXTRAS)]' hypothesis pytest
	touch $@

# The demo has what a user gets: no PyTorch.
.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

# mypy can follow only a strict editable install. That links each file, so it is repeated whenever
# a source directory gains or loses one.
.venv/installed: pyproject.toml requirements.lock $(shell find api cli export runtime train -type d ! -name __pycache__)
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint requirements.lock --group dev \
		--editable '.[$(EXTRAS)]' --config-settings editable_mode=strict
	touch $@
