.DEFAULT_GOAL := help
.PHONY: help demo demo-yolo test test-slow test-parity lint bench soak servers cluster test-stacks test-gpu-offline test-gpu bench-gpu use-onnxruntime-gpu wheelhouse clean

PYTHON ?= python3
WEIGHTS ?= $(if $(FOVEATE_ASSETS),$(FOVEATE_ASSETS)/weights,out)/yolo26n-seg.pt
# Two photos that come with the ultralytics package.
IMAGES ?= $(wildcard .venv/lib/python*/site-packages/ultralytics/assets)

BIN := .venv/bin
DEV := .venv/.installed
LEAN := .venv-demo/.installed
GPU_PACKAGES := .venv/gpu-offline
SERVERS := .venv/servers
CLUSTER := .venv/cluster
# A GPU box may be offline, with its own torch and TensorRT: its targets install nothing, and use what is there.
ON_GPU := FOVEATE_TEST_GPU=real PYTHONPATH=$(CURDIR)/runtime:$(CURDIR)/export:$(CURDIR)/tests$(if $(PYTHONPATH),:$(PYTHONPATH))
KERNEL_TESTS := tests/gpu/test_resize_kernels.py tests/gpu/test_detection_kernels.py
JETPACK ?= 6
PYTHONS := .venv/pythons
OLDEST := $(PYTHONS)/3.10/bin/python
# The newest that ONNX Runtime has wheels for.
NEWEST := $(PYTHONS)/3.14/bin/python
# These export many models, need real weights, install a server, or run for a minute.
SLOW := tests/export tests/deploy tests/triton_server tests/options/test_against_the_training_code.py \
	tests/graph/test_stock_files.py tests/evaluation/test_quantize.py tests/tracking/test_endurance.py \
	tests/watch/test_long_runs.py tests/test_offline.py

export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1
export YOLO_OFFLINE := true
export YOLO_AUTOINSTALL := false
export NNCF_CI := 1
export PIP_DISABLE_PIP_VERSION_CHECK := 1
# Modules are compiled at their first import, and kept: most of torch's are never imported, and ours are by every test.
unexport PYTHONDONTWRITEBYTECODE

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 22

demo: $(LEAN) ## Install the lean runtime, and run the bundled model on a generated clip
	.venv-demo/bin/foveate demo

demo-yolo: $(DEV) $(filter out/yolo26n-seg.pt,$(WEIGHTS)) ## Export a real YOLO model (WEIGHTS=path) and run it on photos (IMAGES=path)
	$(BIN)/foveate export "$(WEIGHTS)" -o out/demo-yolo.onnx
	$(BIN)/foveate predict out/demo-yolo.onnx "$(IMAGES)" --save out/demo-yolo

test: $(DEV) ## Run the quick tests, or those that ARGS names
	$(BIN)/pytest $(or $(ARGS),-n 3 --dist loadfile $(addprefix --ignore=,$(SLOW) tests/parity))

test-slow: $(DEV) ## Run the tests of export, INT8, Triton and deployment
	$(BIN)/pytest $(SLOW) $(ARGS)

test-parity: $(DEV) ## Compare trained models with their training code, on real photos (needs FOVEATE_ASSETS)
	$(BIN)/pytest tests/parity $(ARGS)

lint: $(DEV) ## ruff, mypy and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(DEV) ## Time foveate beside its peers, and write docs/performance.md (needs FOVEATE_ASSETS)
	PYTHONPATH=$(CURDIR)/tests $(BIN)/python -m benchmarks $(ARGS)

soak: $(DEV) ## Watch failing cameras for 30 minutes, and check that nothing leaks (needs the servers)
	PYTHONPATH=$(CURDIR)/tests $(BIN)/python -m benchmarks.soak $(ARGS)

servers: $(SERVERS)/bin/nginx ## Install the camera server and the proxy that tests use (needs micromamba; add ffmpeg and mosquitto yourself)

cluster: $(CLUSTER)/bin/kube-apiserver ## Install the Kubernetes and compose programs that tests use (needs micromamba)

test-stacks: $(DEV) $(OLDEST) $(NEWEST) ## Install the wheel, the sdist and the last commit on old and new stacks, and test them (needs micromamba)
	rm -rf dist
	$(BIN)/python -m build --outdir dist
	tests/stacks/check.sh $(OLDEST) $(CURDIR)/dist/*.whl 'numpy==1.26.*' 'opencv-python-headless==4.8.*'
	tests/stacks/check.sh $(NEWEST) $(CURDIR)/dist/*.tar.gz
	tests/stacks/check.sh $(PYTHON) git+file://$(CURDIR) 'opencv-python==4.12.*'
	tests/stacks/aarch64.sh $(BIN)/python dist/*.whl

test-gpu-offline: $(GPU_PACKAGES)/.fetched ## Prove all of the CUDA path that can be proved without a GPU (needs g++)
	FOVEATE_GPU_PACKAGES=$(GPU_PACKAGES) $(BIN)/pytest tests/gpu --ignore=tests/gpu/real $(ARGS)

test-gpu: ## On a CUDA box, with PYTHON's own packages: the GPU tests, then the kernels under compute-sanitizer
	$(ON_GPU) $(PYTHON) -m pytest tests/gpu --ignore=tests/gpu/offline $(ARGS)
	for tool in memcheck racecheck; do \
		$(ON_GPU) compute-sanitizer --tool $$tool --error-exitcode 1 --report-api-errors no --launch-timeout 0 \
			$(PYTHON) -m pytest -q $(KERNEL_TESTS) || exit; \
	done

bench-gpu: ## On a CUDA box, likewise: time the whole frame beside Ultralytics (needs FOVEATE_ASSETS)
	$(ON_GPU) $(PYTHON) -m benchmarks gpu-overhead gpu-frame $(ARGS)

use-onnxruntime-gpu: ## In PYTHON's environment, swap onnxruntime for onnxruntime-gpu, which can't live beside it
	$(PYTHON) -m pip install --dry-run --quiet 'onnxruntime-gpu[cuda,cudnn]'
	$(PYTHON) -m pip uninstall --yes onnxruntime onnxruntime-gpu
	$(PYTHON) -m pip install 'onnxruntime-gpu[cuda,cudnn]'

wheelhouse: ## Gather in wheelhouse/ all that a Jetson without internet needs (JETPACK=6 or 7)
	deploy/jetson/wheelhouse.sh $(PYTHON) $(JETPACK) wheelhouse

clean: ## Remove the virtual environments and all output
	rm -rf .venv .venv-demo dist out wheelhouse

$(DEV): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -r requirements-dev.txt -e '.[cuda,openvino,serve,yolo,hf]'
	$(BIN)/pip install --quiet --no-deps yolov5==7.0.14 yolo9==1.0.18
	touch $@

$(GPU_PACKAGES)/.fetched: $(DEV) tests/gpu/fetch.sh tests/gpu/stand_ins/read_api.py
	tests/gpu/fetch.sh $(BIN)/python $(GPU_PACKAGES)
	touch $@

$(SERVERS)/bin/nginx:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(SERVERS) --override-channels --channel conda-forge 'mediamtx=1.17' nginx

$(CLUSTER)/bin/kube-apiserver:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(CLUSTER) --override-channels --channel conda-forge \
		'kubernetes-server=1.34' 'kubernetes-client=1.34' 'etcd=3.4' 'docker-compose=5'

$(PYTHONS)/%/bin/python:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(PYTHONS)/$* --override-channels --channel conda-forge 'python=$*'

$(LEAN): pyproject.toml models/conveyor-seg.onnx
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet -e .
	touch $@

out/yolo26n-seg.pt:
	@echo "Downloading Ultralytics' YOLO26n-seg, which is under the AGPL. To use your own: make demo-yolo WEIGHTS=path"
	curl --fail --location --create-dirs --output $@.part \
		https://github.com/ultralytics/assets/releases/download/v8.4.0/yolo26n-seg.pt
	mv $@.part $@
