# For those who have Docker or Podman. `make image` needs neither.
FROM rust:1.95-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package trimtab \
 && cargo run --locked --package trimtab-packaging -- root target/release/trimtab /image-root

FROM scratch
COPY --from=build /image-root /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/trimtab"]
CMD ["run"]
