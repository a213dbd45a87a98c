# Everything is installed into .venv. ARGS goes to the command: make test ARGS=tests/model
VERSION := $(shell cat .python-version)
PYTHON ?= $(or $(shell command -v python$(VERSION)),python3)
BIN := .venv/bin

.PHONY: demo test lint bench kafka kafka-stop constraints

demo: .venv/.app
	$(BIN)/stream-nb demo $(ARGS)

# The tests start many commands, which is quicker with bytecode. Work stealing keeps a folder's
# tests in one process, and with them its browser or database.
test: .venv/.dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	@$(BIN)/python -m benchmarks $(ARGS)

# Apache Kafka on 127.0.0.1:9092, or on KAFKA_PORT. It needs Java 25 and Maven 3.10.
kafka:
	@$(PYTHON) -m tests.broker start

kafka-stop:
	@$(PYTHON) -m tests.broker stop

# Pin the newest versions that pyproject.toml allows.
constraints: $(BIN)/python
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version $(VERSION) --all-extras \
		--no-header --no-annotate --output-file constraints.txt pyproject.toml

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and \
		"Python 3.14 or later is needed; name one, as in: make PYTHON=python3.14")'
	@$(PYTHON) -m venv .venv

.venv/.app .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, which takes a minute or two." >&2
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt \
		--editable '.[$*]' >&2
	@touch $@
