# Short names for the everyday commands. Each installs what it lacks, and says so first.
#
#   make           build/release/bin/weft
#   make demo      a classifier, a detector and a segmenter on one picture (PICTURE=yours.jpg)
#   make tutorial  the models and the video of docs/tutorial.md (PUBLISHED=a folder with two of them)
#   make quick     the tests for daily work
#   make test      those and the slower ones, and the readers of files under ASan and UBSan
#   make exhaustive       also what is too long for CI, and every small test under the sanitisers
#   make lint      formatting, clang-tidy, ruff, mypy; `make format` mends the first
#   make bench     compile time and memory, and the virtual GPU's speed
#   make suite     run the benchmark bundles, and redraw the docs (OPTIONS="--predicted mobile")
#   make redraw    the table and chart in docs/benchmarks.md, from the recorded results
#   make study     techniques, layers beside CUTLASS, and more (STUDY="layers resnet50")
#   make int8      what int8 gains and costs (STUDY="speed camera", "layers resnet50" or "accuracy MODEL.onnx")
#   make pipelines what a source, crops, a batch and a slow model cost (STUDY="crops --gpu orin")
#   make learn     rebuild the search's starting model
#   make energy    fit the energy model to ../shared/energy, and check it on workloads left out
#   make sharing   one core, all cores, racing for the GPU and tokens, measured or simulated
#   make video     a video through a detector and a segmenter on Spark (VIDEO=yours.mp4)
#   make gpu-kit   pack the GPU check for GPU=h100 in another host; `make gpu-check` runs it here
#   make gpu-fold  take RESULT=gpu-check.json into the GPU's description and the docs
#   make models    export MODELS="resnet50 lraspp" to build/models
#   make conformance  every ONNX node test, through `weft compile` and `weft run`
#   make zoo       trained encoders and 28 architectures against ONNX Runtime (MODELS="vit swin")
#   make detectors Ultralytics' and torchvision's whole detectors against ONNX Runtime
#   make postprocessing   what nms=True adds to YOLOv8n's time (STUDY="--gpu orin --profile")
#   make operators the table in docs/operators.md, from the source
#   make install   into PREFIX (/usr/local)
#   make deb       a package in build/deb; `make wheel` makes one in build/wheel
#   make check-packages   build every package, and use each outside the checkout
#   make fuzz      libFuzzer on each reader of files (OPTIONS="--minutes 1 manifest")
#   make screenshot       docs/report.png, from the demo's bundle

PREFIX ?= /usr/local
CMAKE_FLAGS ?=
PUBLISHED ?= ../shared/models
RESULT ?= build/gpu-check.json
SETUP := support/setup
BIN := build/venv/bin
WITH_PACKAGE := PYTHONPATH=runtime/python WEFT_PREFIX=$(CURDIR)/build/release
CTEST := ctest --output-on-failure -j3 --test-dir
PYTEST := $(BIN)/pytest -n 2 --dist worksteal
READERS_TESTS := tests/reference/test_import.py tests/deploy/test_manifest.py \
    $(patsubst %,tests/commands/test_%.py,compile files pictures run usage)
C_FILES = $(shell $(SETUP)/sources.sh '*.c' '*.h' '*.cu' '*.cuh')

.PHONY: energy sharing video build demo quick test lint format bench suite redraw gpu-kit gpu-check gpu-fold models conformance zoo detectors operators install clean
.PHONY: tutorial postprocessing pipelines exhaustive study int8 learn deb wheel check-packages fuzz screenshot
.NOTPARALLEL:

build:
	@$(SETUP)/build.sh release $(CMAKE_FLAGS)

demo: build
	@$(SETUP)/python.sh demo
	@$(BIN)/python -m models.demo $${PICTURE:+"$$PICTURE"}

tutorial: build
	@$(SETUP)/packages.sh video
	@$(SETUP)/python.sh demo
	@$(BIN)/python -m models.camera "$(PUBLISHED)"

# Most of the tests' time would go to searching, and to NVRTC, which the sanitised run asks for the
# same kernels again.
quick test exhaustive: export WEFT_KERNEL_CACHE = $(CURDIR)/build/kernels
quick test exhaustive: export WEFT_SEARCH_EFFORT = 10

quick:
	@$(SETUP)/build.sh release -DWEFT_TESTS=ON $(CMAKE_FLAGS)
	@$(SETUP)/python.sh test
	$(CTEST) build/release -LE lengthy
	WEFT_BUILD=build/release $(PYTEST) -m 'not slow and not lengthy'

test:
	@$(SETUP)/build.sh release -DWEFT_TESTS=ON $(CMAKE_FLAGS)
	@$(SETUP)/packages.sh kit java deploy
	@$(SETUP)/python.sh test export peers foreign spark
	$(CTEST) build/release
	WEFT_BUILD=build/release $(PYTEST) -m 'not exhaustive'
	@$(SETUP)/build.sh sanitize -DWEFT_TESTS=ON -DWEFT_SANITIZE=ON $(CMAKE_FLAGS)
	$(CTEST) build/sanitize -LE lengthy
	WEFT_BUILD=build/sanitize $(PYTEST) -m 'not slow' $(READERS_TESTS)

exhaustive: test
	@$(SETUP)/packages.sh video
	@$(SETUP)/python.sh demo
	WEFT_BUILD=build/release $(PYTEST) -m exhaustive
	$(CTEST) build/sanitize -L lengthy
	WEFT_BUILD=build/sanitize $(PYTEST) -m 'not slow'

lint:
	@$(SETUP)/packages.sh lint
	@$(SETUP)/build.sh release -DWEFT_TESTS=ON -DWEFT_WERROR=ON $(CMAKE_FLAGS)
	@$(SETUP)/python.sh test lint
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/python support/lint/folders.py
	$(SETUP)/sources.sh '*.c' ':!examples' | xargs -P "$$(nproc)" -n 8 clang-tidy -p build/release --quiet

format:
	@$(SETUP)/packages.sh lint
	@$(SETUP)/python.sh lint
	@clang-format -i $(C_FILES)
	$(BIN)/ruff format .

bench: build
	@$(SETUP)/python.sh export
	@$(BIN)/python -m bench.toolchain

suite: build
	@$(SETUP)/python.sh export charts
	@$(BIN)/python -m bench.suite $(OPTIONS)

redraw:
	@$(SETUP)/python.sh charts
	@$(BIN)/python -m bench.suite --redraw

study: build
	@$(SETUP)/python.sh test export foreign
	@$(BIN)/python -m bench.studies $(STUDY)

int8: build
	@$(SETUP)/python.sh test export
	@$(WITH_PACKAGE) $(BIN)/python -m bench.int8 $(STUDY)

pipelines: build
	@$(SETUP)/python.sh export
	@$(WITH_PACKAGE) $(BIN)/python -m bench.pipelines $(STUDY)

learn: build
	@$(SETUP)/python.sh export
	rm -f build/starting_records.sqlite
	@$(BIN)/python -m bench.studies train

energy: build
	@$(SETUP)/python.sh energy
	@OPENBLAS_NUM_THREADS=1 $(BIN)/python -m bench.energy $(OPTIONS)

sharing: build
	@$(SETUP)/python.sh sharing
	@$(WITH_PACKAGE) $(BIN)/python -m bench.sharing $(OPTIONS)

video: build
	@$(SETUP)/packages.sh java
	@$(SETUP)/python.sh demo spark
	@$(WITH_PACKAGE) $(BIN)/python -m models.video build/video
	$(WITH_PACKAGE) $(BIN)/python examples/spark_video.py "$${VIDEO:-build/video/video.mp4}" \
	    build/video/bundle build/video/results --overwrite --frames-per-task 12 \
	    --pixels detector=imagenet --pixels segmenter=imagenet

gpu-kit: build
	@$(SETUP)/packages.sh kit
	@$(SETUP)/python.sh export
	@$(BIN)/python -m bench.kit.pack $(if $(GPU),--gpu $(filter-out none,$(GPU)))

gpu-check: gpu-kit
	rm -rf $(filter-out %/work,$(wildcard build/weft-gpu-check/*))
	tar xf build/weft-gpu-check.tar.gz -C build
	$(BIN)/python build/weft-gpu-check/check.py -o "$(RESULT)" $(OPTIONS)

gpu-fold:
	@$(SETUP)/python.sh charts
	@$(BIN)/python -m bench.kit.fold "$(RESULT)" $(OPTIONS)

models:
	@$(SETUP)/python.sh export
	@$(BIN)/python -m models.export $(MODELS)

conformance:
	@$(SETUP)/build.sh release -DWEFT_TESTS=ON $(CMAKE_FLAGS)
	@$(SETUP)/python.sh test
	@$(BIN)/python -m tests.operators.node_suite
	@$(BIN)/python -m tests.reference.scaling

operators:
	@$(SETUP)/build.sh release -DWEFT_TESTS=ON $(CMAKE_FLAGS)
	@$(SETUP)/python.sh test
	@$(BIN)/python -m tests.operators.write_manual

zoo: build
	@$(SETUP)/python.sh test zoo
	@$(BIN)/python -m models.zoo $(MODELS)
	@$(BIN)/python -m tests.bundles.zoo $(MODELS)
	$(if $(MODELS),,$(BIN)/pytest tests/bundles/check_published.py)

detectors: build
	@$(SETUP)/python.sh test zoo
	@$(BIN)/python -m models.zoo.detectors ../shared/photos/astronaut.png $(MODELS)
	@$(BIN)/python -m tests.bundles.detectors $(MODELS)

postprocessing: build
	@$(SETUP)/python.sh test zoo
	@$(BIN)/python -m models.zoo.detectors ../shared/photos/astronaut.png yolov8n-crowded yolov8n-raw
	@$(BIN)/python -m bench.postprocessing $(STUDY)

install: build
	cmake --install build/release --prefix "$(PREFIX)"

deb:
	@$(SETUP)/packages.sh deb
	@$(SETUP)/build.sh deb -DWEFT_COPY_NVRTC=ON $(CMAKE_FLAGS)
	cd build/deb && rm -f ./*.deb && cpack

wheel:
	@support/packaging/wheel.sh

check-packages: build deb wheel
	@$(SETUP)/python.sh test
	$(BIN)/pytest tests/deploy/check_packages.py

fuzz: build
	@$(SETUP)/packages.sh fuzz
	@$(SETUP)/python.sh test
	cmake -S . -B build/fuzz -G Ninja -DWEFT_FUZZ=ON -DCMAKE_C_COMPILER=clang \
	    -DWEFT_CUDA_ROOT="$$($(SETUP)/cuda.sh)" -DCMAKE_C_FLAGS_RELWITHDEBINFO="-O1 -g" >/dev/null
	cmake --build build/fuzz --target fuzzers
	$(BIN)/python -m tests.fuzz $(OPTIONS)

screenshot: demo
	@$(SETUP)/packages.sh deploy
	build/release/bin/weft report build/demo/bundle
	chromium --headless --no-sandbox --hide-scrollbars --window-size=1280,1186 \
	    --screenshot=docs/report.png build/demo/bundle/report.html

clean:
	rm -rf build/release build/sanitize build/kernels build/demo build/deb build/wheel
