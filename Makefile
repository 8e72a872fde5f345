WASM_TARGETS := wasm32-unknown-unknown wasm32-wasip2
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
PACKAGING := cargo run --locked --quiet --package trimtab-packaging --
HELM ?= helm
# End-to-end tests mostly wait, but each runs a control plane of its own.
export RUST_TEST_THREADS ?= 4
# Their errors say what was awaited, and a backtrace through the runtime only buries that.
export RUST_LIB_BACKTRACE ?= 0

.PHONY: build release demo unit test test-cluster soak bench lint image dist manifests toolchain

build: toolchain
	cargo build --locked --workspace

release: toolchain
	cargo build --locked --release --package trimtab

demo: build
	@exec $(TARGET_DIR)/debug/trimtab-demo

# The tests that need no cluster. Of the commands' tests, two are left out as they build crates.
unit: toolchain
	cargo test --locked --workspace --no-fail-fast --lib --bins --test decision --test engine
	cargo test --locked --workspace --test e2e -- cli:: guarantees::each structure:: --skip the_tutorial --skip source_written

test: toolchain
	cargo test --locked --workspace --no-fail-fast

# Needs root, and installs containerd and its helpers with apt.
test-cluster: toolchain
	cargo test --locked --workspace --test e2e -- --ignored deploy::on_a_node

# Every fault at every write, where `make test` draws one write for each fault.
soak: release
	TRIMTAB_SOAK=1 TRIMTAB_BIN=$(abspath $(TARGET_DIR))/release/trimtab \
		cargo test --locked --workspace --test e2e -- --test-threads 5 withstand

# ROWS="decision batch" measures only those.
bench: toolchain
	cargo build --locked --release --package trimtab --package trimtab-bench
	@exec $(TARGET_DIR)/release/trimtab-bench $(ROWS)

# The source under languages/ is linted by the tests that make projects of it.
lint: toolchain
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --target wasm32-unknown-unknown --target-dir $(TARGET_DIR)/plugins \
		$(addprefix --package ,trimtab-sdk cel-rules $(filter-out sdk cel,$(notdir $(wildcard plugins/* tests/plugins/*)))) -- -D warnings
	cargo clippy --locked --target wasm32-unknown-unknown --target-dir $(TARGET_DIR)/plugins \
		--package trimtab-sdk --no-default-features -- -D warnings

image dist: release
	@$(PACKAGING) $@ $(TARGET_DIR)/release/trimtab $(TARGET_DIR)/dist

# Run it after changing a custom resource or the chart.
manifests: build
	@$(TARGET_DIR)/debug/trimtab-packaging manifests $(TARGET_DIR)/debug/trimtab $(HELM)

toolchain:
	@command -v cargo >/dev/null || { echo "Rust 1.95 or later is needed: see https://rustup.rs" >&2; exit 1; }
	@command -v cc >/dev/null || { echo "A C compiler is needed: install gcc or clang" >&2; exit 1; }
	@for target in $(WASM_TARGETS); do test -d "$$(rustc --print target-libdir --target $$target)" || rustup target add $$target || \
		{ echo "Rust's standard library for $$target is needed: install it with rustup or your package manager" >&2; exit 1; }; done
