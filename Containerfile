# For those who have Docker or Podman. `make image` needs neither.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev \
 && rustup target add wasm32-unknown-unknown \
 && cargo install --locked cargo-auditable
WORKDIR /source
COPY . .
RUN cargo auditable build --locked --profile shipped --package trimtab

FROM scratch
COPY --from=build /source/target/shipped/trimtab /usr/local/bin/trimtab
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY LICENSE /usr/share/doc/trimtab/LICENSE
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/trimtab"]
CMD ["run"]
