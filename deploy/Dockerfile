# From the repository's root:
#
#   docker build --file deploy/Dockerfile --tag informerd:0.1.0 .
#
# `--build-context build=DIR` takes static DIR/informerd and DIR/informerctl in place of the first stage.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# The flag goes to the final link alone: procedural macros can't be built with it.
RUN for program in informerd informerctl; do \
      cargo rustc --release --locked --package $program --bin $program -- -C target-feature=+crt-static \
      && cp target/release/$program / || exit; \
    done

FROM scratch
COPY --from=build /informerd /informerctl /
# So that `kubectl exec POD -- informerctl status` finds the program.
ENV PATH=/
# Numeric, so that a kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/informerd"]
CMD ["serve"]
