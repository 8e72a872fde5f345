WASM_TARGET := wasm32-unknown-unknown
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
# End-to-end tests mostly wait, but each runs a control plane of its own.
export RUST_TEST_THREADS ?= 4

.PHONY: build demo test lint toolchain

build: toolchain
	cargo build --locked --workspace

demo: build
	@exec $(TARGET_DIR)/debug/trimtab-demo

test: toolchain
	cargo test --locked --workspace --no-fail-fast

lint: toolchain
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --target $(WASM_TARGET) --target-dir $(TARGET_DIR)/plugins \
		$(addprefix --package ,trimtab-sdk $(filter-out sdk,$(notdir $(wildcard plugins/* tests/plugins/*)))) -- -D warnings

toolchain:
	@command -v cargo >/dev/null || { echo "Rust 1.95 or later is needed: see https://rustup.rs" >&2; exit 1; }
	@command -v cc >/dev/null || { echo "A C compiler is needed: install gcc or clang" >&2; exit 1; }
	@test -d "$$(rustc --print target-libdir --target $(WASM_TARGET))" || rustup target add $(WASM_TARGET) || \
		{ echo "Rust's standard library for $(WASM_TARGET) is needed: install it with rustup or your package manager" >&2; exit 1; }
