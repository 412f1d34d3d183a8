# From the root of the repository: docker build -f deploy/Dockerfile -t streamgrid .
# Both images must be Debian or Ubuntu, and the runtime's C library no older than the builder's.
ARG BUILD_IMAGE=rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

# Everything but the binary. It comes first, so that `--target runtime` compiles nothing.
FROM ${RUNTIME_IMAGE} AS runtime
# curl is for health checks. Nothing here needs a setuid program.
RUN if ! command -v curl; then \
        apt-get update && apt-get install -y --no-install-recommends curl && \
        apt-get clean && rm -rf /var/lib/apt/lists/*; \
    fi && \
    find /usr -xdev -type f -perm /6000 -exec chmod ug-s {} + && \
    useradd --uid 10001 --home-dir /var/lib/streamgrid --shell /usr/sbin/nologin streamgrid && \
    install -d -o streamgrid -g streamgrid -m 0700 /var/lib/streamgrid
USER 10001:10001
WORKDIR /var/lib/streamgrid
ENTRYPOINT ["streamgrid"]

FROM ${BUILD_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends protobuf-compiler libprotobuf-dev
COPY . /source
RUN cd /source && cargo build --release --locked --features etcd && \
    strip -o /streamgrid target/release/streamgrid && rm -r target

FROM runtime
LABEL org.opencontainers.image.title="Streamgrid" org.opencontainers.image.licenses="MIT"
COPY --from=build /source/LICENSE /usr/share/doc/streamgrid/
COPY --from=build /streamgrid /usr/local/bin/
EXPOSE 7654 7655
CMD ["--help"]
