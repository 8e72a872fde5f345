WASM_TARGETS := wasm32-unknown-unknown wasm32-wasip2
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
MACHINE := $(shell uname -m)
# Not `cargo run`, whose variables would make the cargo within build some crates again.
PACKAGING := cargo build --locked --quiet --package trimtab-packaging && $(TARGET_DIR)/debug/trimtab-packaging
E2E := cargo test --locked --workspace --test e2e --
# What `make dist` builds, the repository that its chart and manifests name, and where it writes.
ARCHITECTURES ?= amd64 arm64
PROFILE ?= shipped
IMAGE ?= localhost/trimtab
DIST ?= $(TARGET_DIR)/dist
# End-to-end tests mostly wait, but each runs a control plane of its own.
export RUST_TEST_THREADS ?= 5
# Their errors say what was awaited, and a backtrace through the runtime only buries that.
export RUST_LIB_BACKTRACE ?= 0

.PHONY: build release tour demo playground unit test test-install test-dist test-cluster soak bench lint
.PHONY: image dist publish manifests toolchain

build: toolchain
	cargo build --locked --workspace

release: toolchain
	cargo build --locked --release --package trimtab

# Only what the demo runs.
tour: toolchain
	cargo build --locked --profile demo --package trimtab --package trimtab-demo

demo: tour
	@exec $(TARGET_DIR)/demo/trimtab-demo

# A throwaway cluster with a host, which stays up until it is interrupted.
playground: tour
	@exec $(TARGET_DIR)/demo/trimtab-demo playground $(TARGET_DIR)/playground.env

# The tests that need no cluster. Of the commands' tests, two are left out as they build crates.
unit: toolchain
	cargo test --locked --workspace --no-fail-fast --lib --bins --test decision --test engine
	$(E2E) cli:: guarantees::each manual:: structure:: --skip the_tutorial --skip source_written

test: toolchain
	cargo test --locked --workspace --no-fail-fast
ifdef TRIMTAB_OUTSIDE
	$(E2E) --ignored ::outside_
endif

# `make demo`, `make playground` and `cargo install`, as the README has them.
test-install: toolchain
	$(E2E) --ignored --test-threads 1 deploy::from_source

test-dist: dist
	TRIMTAB_DIST=$(abspath $(DIST)) TRIMTAB_IMAGE=$(IMAGE) TRIMTAB_ARCHITECTURES="$(ARCHITECTURES)" \
		$(E2E) --ignored deploy::dist

# Needs root, and installs containerd and its helpers with apt. An unoptimised image will do.
test-cluster: toolchain
	@$(PACKAGING) image $(TARGET_DIR)/dist-cluster demo $(MACHINE)
	TRIMTAB_DIST=$(abspath $(TARGET_DIR))/dist-cluster $(E2E) --ignored deploy::on_a_node

# Every fault at every write, where `make test` draws one write for each fault.
soak: release
	TRIMTAB_SOAK=1 TRIMTAB_BIN=$(abspath $(TARGET_DIR))/release/trimtab \
		$(E2E) --test-threads 5 withstand

# ROWS="decision batch" measures only those.
bench: toolchain
	cargo build --locked --release --package trimtab-bench
	@binary=$$($(PACKAGING) binary $(PROFILE) $(MACHINE)) && TRIMTAB_BIN=$$binary exec $(TARGET_DIR)/release/trimtab-bench $(ROWS)

# The source under languages/ is linted by the tests that make projects of it.
lint: toolchain
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --target wasm32-unknown-unknown --target-dir $(TARGET_DIR)/plugins \
		$(addprefix --package ,trimtab-sdk cel-rules $(filter-out sdk cel,$(notdir $(wildcard plugins/* tests/plugins/*)))) -- -D warnings
	cargo clippy --locked --target wasm32-unknown-unknown --target-dir $(TARGET_DIR)/plugins \
		--package trimtab-sdk --no-default-features -- -D warnings

# For this machine's architecture, unless ARCHITECTURES names others.
image: toolchain
	@$(PACKAGING) image $(DIST) $(PROFILE) $(if $(filter file,$(origin ARCHITECTURES)),$(MACHINE),$(ARCHITECTURES))

dist: toolchain
	@$(PACKAGING) dist $(DIST) $(IMAGE) $(PROFILE) $(ARCHITECTURES)

publish: dist
	@$(PACKAGING) publish $(DIST) $(IMAGE)

# Run it after changing a custom resource or the chart.
manifests: build
	@$(PACKAGING) manifests $(TARGET_DIR)/debug/trimtab

toolchain:
	@command -v cargo >/dev/null || { echo "Rust 1.95 or later is needed: see https://rustup.rs" >&2; exit 1; }
	@command -v cc >/dev/null || { echo "A C compiler is needed: install gcc or clang" >&2; exit 1; }
	@for target in $(WASM_TARGETS); do test -d "$$(rustc --print target-libdir --target $$target)" || rustup target add $$target || \
		{ echo "Rust's standard library for $$target is needed: install it with rustup or your package manager" >&2; exit 1; }; done
