PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test soak docs pins

demo: .venv/installed
	$(BIN)/peoplecount demo

# `make test SLOW=yes` adds the tests that take longest.
test: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder $(if $(SLOW),,-m "not slow")

# Over 2,000 random steps against the rule that published counts stay.
soak: .venv/installed
	PEOPLECOUNT_STATE_MACHINE_EXAMPLES=80 $(BIN)/pytest -q tests/tasks/pipeline/test_*_state_machine.py

# The reference pages and the README's pictures.
docs: .venv/installed
	$(BIN)/python -m docs.generate
	$(BIN)/python -m docs.pictures

pins: .venv/installed
	$(BIN)/uv pip compile --quiet --upgrade --universal --no-header --no-annotate \
		--extra dev pyproject.toml --output-file requirements.txt

.venv/installed: .python-version pyproject.toml requirements.txt
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--requirement requirements.txt --editable .
	touch $@
