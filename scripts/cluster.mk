# The tests on real engines and storage, and all the faults. pytest starts every server on loopback, and stops it.
# The extras go into environments laid over the main one: with Google's clients installed, Beam is slower to import.

MAMBA ?= micromamba
CLUSTER ?= build/cluster
extras_engines = -e '.[s3,gcs,dask]' gcp-storage-emulator
extras_dataflow = -e '.[dataflow]'
site_packages = -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

.PHONY: test-cluster

test-cluster: install $(CLUSTER)/servers/bin/bwrap $(CLUSTER)/engines/installed $(CLUSTER)/dataflow/installed
	PATH="$(abspath $(CLUSTER))/servers/bin:$$PATH" $(CLUSTER)/engines/bin/python -m pytest -v \
		-m '' -k 'cluster or faults or formats' --ignore tests/cluster/test_dataflow.py
	$(CLUSTER)/dataflow/bin/python -m pytest -v -m cluster tests/cluster/test_dataflow.py

$(CLUSTER)/servers/bin/bwrap:
	@command -v $(MAMBA) >/dev/null || { echo "Install micromamba, or give MAMBA=conda or MAMBA=mamba" >&2; exit 1; }
	$(MAMBA) create --quiet --yes --prefix "$(abspath $(CLUSTER))/servers" --override-channels --channel conda-forge \
		seaweedfs bubblewrap

$(CLUSTER)/%/installed: pyproject.toml | install
	$(BIN)/python -m venv --without-pip $(@D)
	echo "import site; site.addsitedir('$$($(BIN)/python $(site_packages))')" \
		>"$$($(@D)/bin/python $(site_packages))/main.pth"
	$(@D)/bin/python -m pip install --quiet $(extras_$*)
	@touch $@
