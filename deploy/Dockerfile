# From the repository's root:
#
#   docker build --file deploy/Dockerfile --tag informerd:0.1.0 .
#
# `--build-context build=DIR` takes a static DIR/informerd in place of the first stage.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# The flag goes to the final link alone: procedural macros can't be built with it.
RUN cargo rustc --release --locked --package informerd --bin informerd -- -C target-feature=+crt-static \
    && cp target/release/informerd /informerd

FROM scratch
COPY --from=build /informerd /informerd
# Numeric, so that a kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/informerd"]
CMD ["serve"]
