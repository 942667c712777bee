PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Spark and Airflow start Python by name, so the environment must come first.
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test quick lint bench java

demo: $(VENV)/.installed-demo
	@$(BIN)/python examples/demo.py

test: java $(VENV)/.installed-dev
	$(BIN)/pytest

quick: $(VENV)/.installed-dev
	$(BIN)/pytest -m "not spark and not slow"

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: java $(VENV)/.installed-dev $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.peers

# One stamp for each extra of pyproject.toml.
$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing wap[$*] into $(VENV). The first time takes a few minutes."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[$*]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "wap needs Python 3.11 or later, and $(PYTHON) is older or missing." >&2; \
		echo "Name another with: make $(MAKECMDGOALS) PYTHON=python3.11" >&2; exit 1; }
	@$(PYTHON) -m venv $(VENV)

# Spark takes JAVA_HOME's java if that is set.
HAS_JAVA = "$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])'

java:
	@if ! $(HAS_JAVA) && [ -z "$$JAVA_HOME" ] && [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ]; then \
		echo "Installing Java for Spark."; \
		export DEBIAN_FRONTEND=noninteractive; \
		apt-get update -qq; \
		apt-get install -qq openjdk-17-jre-headless || apt-get install -qq openjdk-21-jre-headless; \
	fi
	@$(HAS_JAVA) || { \
		echo "Spark needs Java 17 or later. Install it (on Debian: sudo apt-get install default-jre-headless)," >&2; \
		echo "and point JAVA_HOME at it if that is set. 'make demo' and 'make quick' need no Java." >&2; exit 1; }
