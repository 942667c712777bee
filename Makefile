PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := python -m pip install --quiet --no-compile --disable-pip-version-check
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup

# Spark and Airflow start Python by name, so the environment must come first.
export PATH := $(abspath $(BIN)):$(PATH)
# The tests start hundreds of processes, each of which would otherwise compile wap again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-matrix quick model lint bench java services stores airflow2 dbt proxy schemas

demo: $(VENV)/.installed-demo
	@$(BIN)/python examples/demo.py

# The tests' rows are few, so a JVM would spend more on optimising its code than on running it.
test test-%: export JAVA_TOOL_OPTIONS += -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC
test: java services $(VENV)/.installed-dev $(VENV)/pairs/oldest/.installed
	$(PYTEST)

# Each is SPARK-DELTA, and has an environment of its own.
PAIRS := 3.5.7-3.3.2 4.0.2-4.0.0 4.1.1-4.2.0
PAIR_STAMPS := $(foreach pair,oldest $(PAIRS),$(VENV)/pairs/$(pair)/.installed)
.SECONDARY: $(PAIR_STAMPS)

# The Spark tests on each pair; then the stores, Airflow 2, dbt, and the flights on each pair. It takes over an hour.
test-matrix: $(PAIRS:%=test-pair-%) java services stores airflow2 dbt proxy $(VENV)/.installed-dev $(PAIR_STAMPS)
	$(PYTEST) -m matrix

# It leaves out the tests whose packages a pair lacks, and those that start another pair.
test-pair-%: java services $(VENV)/pairs/%/.installed
	PATH=$(abspath $(VENV))/pairs/$*/bin:$(abspath $(VENV))/seaweedfs/bin:$$PATH pytest -m spark \
		$(addprefix --ignore tests/,airflow web adapters/storage cases/test_page_token.py) -k "not flights_get"

quick: $(VENV)/.installed-dev
	$(PYTEST) -m "not spark and not slow and not matrix"

# The long run of the sender's model: one to three hours on one core.
model: $(VENV)/.installed-dev
	$(BIN)/python -m tests.promises.sender --steps 100000

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The JSON Schemas of contracts and settings, from their models.
schemas: $(VENV)/.installed-dev
	$(BIN)/python -m tests.core.contract.json_schemas

bench: java $(VENV)/.installed-dev $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.runs
	$(BIN)/python -m benchmarks.audits
	$(BIN)/python -m benchmarks.formats
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.scaling

# One stamp for each extra of pyproject.toml.
$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing wap[$*] into $(VENV). The first time takes a few minutes."
	@$(BIN)/$(PIP_INSTALL) -c constraints.txt -e ".[$*]"
	@touch $@

# The platforms' Spark holds NumPy back, and pyarrow from 26 on needs NumPy 2.
$(VENV)/pairs/%/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing wap with Spark and Delta $* into $(@D)."
	@$(BIN)/python -m venv --clear $(@D)
	@grep -viE '^(pyspark|delta.spark|py4j|numpy|pandas|pyarrow|scipy)=' constraints.txt > $(@D)/constraints.txt
	@$(@D)/bin/$(PIP_INSTALL) -c $(@D)/constraints.txt -e ".[test]" \
		pyspark==$(word 1,$(subst -, ,$*)) delta-spark==$(word 2,$(subst -, ,$*)) "pandas<3" "pyarrow<26"
	@touch $@

$(VENV)/pairs/oldest/.installed: pyproject.toml constraints-oldest.txt | $(BIN)/pip
	@echo "Installing wap with the oldest version of each dependency into $(@D)."
	@$(BIN)/python -m venv --clear $(@D)
	@$(@D)/bin/$(PIP_INSTALL) -c constraints-oldest.txt -e ".[spark]"
	@touch $@

airflow2: $(VENV)/airflow2/.installed

$(VENV)/airflow2/.installed: constraints-airflow2.txt | $(BIN)/pip
	@echo "Installing Airflow 2 into $(@D)."
	@$(BIN)/python -m venv --clear $(@D)
	@$(@D)/bin/$(PIP_INSTALL) -c $< apache-airflow
	@touch $@

dbt: $(VENV)/dbt/.installed

$(VENV)/dbt/.installed: examples/dbt/requirements.txt | $(BIN)/pip
	@echo "Installing dbt into $(@D)."
	@$(BIN)/python -m venv --clear $(@D)
	@$(@D)/bin/$(PIP_INSTALL) -r $<
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "wap needs Python 3.11 or later, and $(PYTHON) is older or missing." >&2; \
		echo "Name another with: make $(MAKECMDGOALS) PYTHON=python3.11" >&2; exit 1; }
	@$(PYTHON) -m venv $(VENV)

IS_DEBIAN_ROOT = [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ]
HAS_POSTGRES = { command -v initdb || ls /usr/lib/postgresql/*/bin/initdb; } >/dev/null 2>&1
HAS_SEAWEEDFS = { command -v weed >/dev/null || [ -x $(VENV)/seaweedfs/bin/weed ]; }

# The tests start these themselves, on loopback.
services: | $(BIN)/pip
	@if ! $(HAS_POSTGRES) && $(IS_DEBIAN_ROOT); then \
		echo "Installing PostgreSQL."; \
		export DEBIAN_FRONTEND=noninteractive; \
		apt-get update -qq && apt-get install -qq postgresql; \
	fi
	@$(HAS_POSTGRES) || { \
		echo "The tests need PostgreSQL's initdb. Install it (on Debian: sudo apt-get install postgresql)." >&2; exit 1; }
	@PATH=$$PATH:/usr/sbin; for program in chromium pgbouncer prometheus; do \
		if ! command -v $$program >/dev/null && $(IS_DEBIAN_ROOT); then \
			echo "Installing $$program."; \
			export DEBIAN_FRONTEND=noninteractive; \
			apt-get update -qq && apt-get install -qq --no-install-recommends $$program >/dev/null; \
		fi; \
		command -v $$program >/dev/null || { \
			echo "The tests need $$program on the PATH (on Debian: sudo apt-get install $$program)." >&2; exit 1; }; \
	done
	@if ! $(HAS_SEAWEEDFS) && conda=$$(command -v micromamba || command -v mamba || command -v conda); then \
		echo "Installing SeaweedFS, an S3 server, into $(VENV)/seaweedfs."; \
		"$$conda" create --yes --quiet --prefix $(abspath $(VENV))/seaweedfs --channel conda-forge seaweedfs >/dev/null; \
	fi
	@$(HAS_SEAWEEDFS) || { \
		echo "The tests need SeaweedFS. Put its weed command on the PATH, or install micromamba to fetch it." >&2; exit 1; }

HAS_NGINX = PATH=$$PATH:/usr/sbin command -v nginx >/dev/null

# The matrix's tests put the page behind it, on loopback.
proxy:
	@if ! $(HAS_NGINX) && $(IS_DEBIAN_ROOT); then \
		echo "Installing nginx."; \
		export DEBIAN_FRONTEND=noninteractive; \
		apt-get update -qq && apt-get install -qq --no-install-recommends nginx >/dev/null; \
	fi
	@$(HAS_NGINX) || { echo "The page's tests need nginx (on Debian: sudo apt-get install nginx)." >&2; exit 1; }

# What stands in for Azure, Google Cloud Storage and HDFS. The matrix's tests start these, on loopback.
STORES := $(abspath $(VENV))/stores
AZURITE := 3.35.0
FAKE_GCS := 1.56.1
HADOOP := 3.4.2
GCS_CONNECTOR := 4.0.4

stores: $(STORES)/.azurite-$(AZURITE) $(STORES)/.fake-gcs-$(FAKE_GCS) $(STORES)/.hadoop-$(HADOOP)
stores: $(STORES)/.gcs-connector-$(GCS_CONNECTOR)

$(STORES)/.azurite-%: | $(BIN)/pip
	@command -v npm >/dev/null || { echo "Azurite needs Node.js and npm. Install them." >&2; exit 1; }
	@echo "Installing Azurite into $(STORES)."
	@npm install --prefix $(STORES)/azurite --silent --no-audit --no-fund --ignore-scripts azurite@$*
	@touch $@

# Unoptimised, as compiling takes longer than all that the tests ask of it.
$(STORES)/.fake-gcs-%: | $(BIN)/pip
	@command -v go >/dev/null || { echo "fake-gcs-server needs Go. Install it." >&2; exit 1; }
	@echo "Building fake-gcs-server into $(STORES). It takes a few minutes."
	@GOBIN=$(STORES) CGO_ENABLED=0 go install -gcflags='all=-N -l -dwarf=false' github.com/fsouza/fake-gcs-server@v$*
	@touch $@

# Spark's copy of Ivy fetches the jars. The mini cluster needs Mockito, and does not declare it.
$(STORES)/.hadoop-%: | java $(VENV)/.installed-dev
	@echo "Fetching Hadoop's mini cluster into $(STORES)."
	@rm -rf $(STORES)/hadoop
	@for module in "org.apache.hadoop hadoop-client-minicluster $*" "org.mockito mockito-core 4.11.0"; do \
		"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -jar $(VENV)/lib/python*/site-packages/pyspark/jars/ivy-*.jar -error \
			-dependency $$module -confs default -types jar bundle \
			-retrieve '$(STORES)/hadoop/[artifact]-[revision].[ext]' || exit 1; \
	done
	@touch $@

$(STORES)/.gcs-connector-%: | $(BIN)/pip
	@command -v mvn >/dev/null || { echo "Fetching Spark's connector for Google needs Maven. Install it." >&2; exit 1; }
	@mvn --quiet --batch-mode dependency:copy -DoutputDirectory=$(STORES) -Dmdep.stripVersion -Dmdep.overWriteReleases \
		-Dartifact=com.google.cloud.bigdataoss:gcs-connector:$*:jar:shaded
	@touch $@

# Spark takes JAVA_HOME's java if that is set.
HAS_JAVA = "$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])'

java:
	@if ! $(HAS_JAVA) && [ -z "$$JAVA_HOME" ] && $(IS_DEBIAN_ROOT); then \
		echo "Installing Java for Spark."; \
		export DEBIAN_FRONTEND=noninteractive; \
		apt-get update -qq; \
		apt-get install -qq openjdk-17-jre-headless || apt-get install -qq openjdk-21-jre-headless; \
	fi
	@$(HAS_JAVA) || { \
		echo "Spark needs Java 17 or later. Install it (on Debian: sudo apt-get install default-jre-headless)," >&2; \
		echo "and point JAVA_HOME at it if that is set. 'make demo' and 'make quick' need no Java." >&2; exit 1; }
