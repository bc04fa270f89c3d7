# Whether trackmine can be installed elsewhere, and works with the lowest versions that it allows.

UV = UV_NATIVE_TLS=1 $(BIN)/python -m uv
RESOLVE = $(UV) pip compile --quiet pyproject.toml -c constraints.txt --python-version 3.11 --only-binary :all:
LOWEST ?= build/lowest

.PHONY: check-platforms test-lowest

check-platforms: install
	$(RESOLVE) --python-platform x86_64-manylinux_2_28 >/dev/null
	$(RESOLVE) --python-platform aarch64-manylinux_2_35 --no-binary hdbscan >/dev/null
	export MACOSX_DEPLOYMENT_TARGET=14.0; $(RESOLVE) --python-platform aarch64-apple-darwin >/dev/null

test-lowest: install
	$(UV) venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(UV) pip compile --quiet pyproject.toml --python $(LOWEST) --resolution lowest-direct --only-binary :all: \
		>$(LOWEST)/lowest.txt
	$(UV) pip install --quiet --python $(LOWEST) -c $(LOWEST)/lowest.txt -e '.[test]'
	$(UV) pip install --quiet --python $(LOWEST) --no-deps -r requirements-peers.txt
	$(LOWEST)/bin/python -m pytest
