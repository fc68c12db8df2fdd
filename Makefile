PYTHON ?= python3

.PHONY: demo test fuzz lint reference bench test-cuda bench-cuda

demo: .venv-demo/installed
	.venv-demo/bin/python examples/train_digits.py

test: .venv-test/installed
	.venv-test/bin/python -m pytest -q -n auto
	.venv-test/bin/python -m pytest -q -n auto --device double --sample 40

# The two targets for a GPU use $(PYTHON) itself, since its packages must suit the driver.
test-cuda:
	$(PYTHON) -m pytest -q -n auto --device cuda $(ARGS)

bench-cuda:
	PYTHONPATH=. $(PYTHON) benchmarks/run.py --device cuda $(ARGS)

fuzz: .venv-test/installed
	.venv-test/bin/python tests/fuzz.py $(ARGS)

lint: .venv-lint/installed
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy

reference: .venv-lint/installed
	.venv-lint/bin/python tools/build_reference.py

bench: .venv-bench/installed
	.venv-bench/bin/python benchmarks/run.py $(ARGS)

# Each job has an environment of its own, with the extra of the same name.
.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
