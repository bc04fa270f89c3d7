# Faster R-CNN runs in an environment of its own, because detectron2 is on conda-forge and not on PyPI.
# For a GPU: make detectron2 DETECTRON2_BUILD='cuda*'

MAMBA ?= micromamba
DETECTRON2_BUILD ?= cpu*
DETECTRON2_PREFIX = $(shell $(BIN)/python -c 'from trackmine.detectors.faster_rcnn.detector import detectron2_environment as at; print(at())')

.PHONY: detectron2 test-detectron2

detectron2: install
	@command -v $(MAMBA) >/dev/null || { echo "Install micromamba, or give MAMBA=conda or MAMBA=mamba" >&2; exit 1; }
	prefix="$(DETECTRON2_PREFIX)"; \
	if [ -d "$$prefix/conda-meta" ]; then verb=install; else verb=create; fi; \
	$(MAMBA) $$verb --yes --prefix "$$prefix" --override-channels --channel conda-forge \
		python=3.12 'detectron2=0.6=$(DETECTRON2_BUILD)' filelock safetensors

test-detectron2: install
	TRACKMINE_TEST_DETECTRON2=1 $(BIN)/python -m pytest tests/training/test_faster_rcnn.py
