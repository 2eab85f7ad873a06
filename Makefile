# Each target sets up what it needs. The one prerequisite is micromamba, mamba or conda.

BAZEL := tools/bazel.sh
PYTHON := tools/python.sh
# A file stays with one worker, since its tests share fixtures.
PYTEST := $(PYTHON) -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile
TARGETS := //...
PEFT := build/peft
SITE := build/site
SANITIZED := build/asan-bin

.DEFAULT_GOAL := help
.PHONY: help build demo test test-bazel test-e2e test-quick onnx-cases example-gpt2 example-lora example-pretrained bench \
  bench-compile bench-pipeline bench-refusals bench-calibration bench-published bench-search \
  bench-search-measured cuda-checks gpu-bundle install package test-package \
  fuzz fuzz-plain test-asan test-tsan \
  lint tidy format compile_commands.json

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z].*## / { printf "  make %-22s %s\n", $$1, $$2 }' Makefile

build: ## Build apcc and apcc-opt, under bazel-bin/tools
	$(BAZEL) build //tools/apcc:apcc //tools/apcc-opt:apcc-opt

demo: ## Compile a small GPT for 4 ranks and train it
	@tools/demo.sh

test: ## Run every test
	$(BAZEL) build //...
	@echo "Running Bazel's tests, the end-to-end tests and the packages' together. Each prints when it ends."
	@$(MAKE) --no-print-directory --jobs 3 --keep-going --output-sync=target test-e2e test-package test-bazel

# Bazel runs one command at a time, so the others' builds must not queue behind this one.
test-bazel: build package
	$(BAZEL) test $(BAZEL_TEST_ARGS) //...

test-e2e: build ## Run the end-to-end tests alone
	-tools/chromium.sh --install
	$(PYTEST)

test-quick: build ## Run all but the long sweeps and the tests of the packages
	$(BAZEL) test --test_tag_filters=-slow //...
	-tools/chromium.sh --install
	$(PYTEST) -m 'not slow'

fuzz: build ## Run each fuzzer briefly under ASan and UBSan; ARGS='--seconds 600' runs longer
	$(BAZEL) build --config=asan //tests/fuzz:all
	$(PYTHON) -m tests.fuzz.run $(SANITIZED)/tests/fuzz $(ARGS)

fuzz-plain: build ## The same without sanitizers or coverage, which saves a second build
	$(BAZEL) build //tests/fuzz:all
	$(PYTHON) -m tests.fuzz.run bazel-bin/tests/fuzz $(ARGS)

test-asan: build ## Run the unit, lit and end-to-end tests under ASan and UBSan
	$(BAZEL) test --config=asan //...
	APCC=$(CURDIR)/$(SANITIZED)/tools/apcc/apcc APCC_SANITIZED=1 $(PYTEST) $(ARGS)

test-tsan: ## Run the runtime's tests under ThreadSanitizer
	$(BAZEL) test --config=tsan //runtime/...

onnx-cases: ## Run ONNX's node cases, from the folder or archive CASES=PATH
	$(BAZEL) build //tests/onnx_cases
	bazel-bin/tests/onnx_cases/onnx_cases "$$CASES" $(ONLY)

example-gpt2: build ## Fine-tune distilgpt2 on 4 ranks and compare with PyTorch (downloads it)
	$(PYTHON) -m examples.gpt2.finetune $(ARGS)

example-lora: build $(PEFT) ## Train a LoRA adapter for distilgpt2 with ZeRO 3 (downloads it, and peft)
	APCC_PYTHONPATH=$(PEFT) $(PYTHON) -m examples.gpt2.lora $(ARGS)

# The reference environment has all that these two need.
$(PEFT):
	rm -rf $@.partial
	$(PYTHON) -m pip install --quiet --no-deps --target $@.partial peft==0.21.2 accelerate==1.15.0
	mv $@.partial $@

example-pretrained: build ## Run BERT and ResNet-50 on 4 ranks beside PyTorch (downloads them)
	$(PYTHON) -m examples.pretrained.infer $(ARGS)

cuda-checks: ## Run 500 random programs over the CUDA doubles, and break the back end on purpose
	$(BAZEL) test //tests/property:cuda_property_test --test_env=APCC_SEEDS=0:500 --test_timeout=3600
	$(PYTHON) -m tools.break_cuda_backend

bench: build ## Time compiling beside XLA, and training steps beside PyTorch
	$(BAZEL) build //benchmarks:write_model
	$(PYTHON) -m benchmarks.peers $(ARGS)

bench-compile: build ## Time the compilation of Llama 3 8B for 64 devices
	$(PYTHON) -m benchmarks.llama_compile $(ARGS)

bench-pipeline: build ## Time the compilation of a 1T GPT for 3,072 and 30,720 devices
	$(BAZEL) build //benchmarks:write_model
	$(PYTHON) -m benchmarks.pipeline_compile $(ARGS)

bench-refusals: build ## Time the refusal of input just past each limit
	$(PYTHON) -m benchmarks.refusals

bench-calibration: build ## Calibrate this machine, and compare 12 plans' estimates with their runs
	$(PYTHON) -m benchmarks.calibration $(ARGS)

bench-published: build ## Compare estimates with the published runs in RUNS=FILE.csv; ARGS=--fit refits
	$(BAZEL) build //benchmarks:write_model //benchmarks:price_plan
	$(PYTHON) -m benchmarks.step_times "$(RUNS)" $(ARGS)

bench-search: build ## Search the problem of each run in RUNS=FILE.csv, and time three more
	$(BAZEL) build //benchmarks:write_model
	$(PYTHON) -m benchmarks.search_published "$(RUNS)" $(ARGS)

bench-search-measured: build ## Run what --auto chooses for 2 CPU ranks beside hand-written plans
	$(PYTHON) -m benchmarks.search_measured

gpu-bundle: ## Write dist/gpu-bundle, which checks and times apcc on a machine with a GPU
	@tools/gpu_bundle/build.sh

install: ## Copy a relocatable tree to PREFIX=DIR
	@tools/package/run.sh install "$$PREFIX"

package: ## Write a tarball of that tree, and a wheel, to dist
	@tools/package/run.sh pack dist

test-package: package ## Test the tarball and the wheel as their users would
	$(PYTHON) -m pip install --quiet --root-user-action ignore --no-deps --upgrade --target $(SITE) dist/apcc-*.whl
	$(PYTHON) -m pytest tests/package -o 'pythonpath=$(SITE) .'

lint: ## Check formatting, Python types, and everything that clang-tidy checks
	@tools/lint/style.sh check
	@$(MAKE) --no-print-directory tidy

tidy: ## Run clang-tidy alone, on everything or on TARGETS=//ir/layout/...
	APCC_TIDY_ENV=$$(tools/env.sh tidy) $(BAZEL) build --keep_going \
	  --aspects=//tools/lint:clang_tidy.bzl%clang_tidy --output_groups=clang_tidy -- $(TARGETS)

format: ## Reformat C++, protos, Bazel files and Python
	@tools/lint/style.sh fix

compile_commands.json: ## Write the compilation database for clangd
	"$$(tools/env.sh build)/bin/python" tools/compile_commands.py $(TARGETS)
