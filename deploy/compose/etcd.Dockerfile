# Debian's etcd, with a data directory that it can write without being root.
ARG RUNTIME_IMAGE=debian:bookworm-slim
FROM ${RUNTIME_IMAGE}
RUN if ! command -v etcd; then \
        apt-get update && apt-get install -y --no-install-recommends etcd-server etcd-client && \
        apt-get clean && rm -rf /var/lib/apt/lists/*; \
    fi && \
    install -d -o 10002 -g 10002 -m 0700 /data
USER 10002:10002
ENTRYPOINT ["etcd"]
