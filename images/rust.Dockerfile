ARG BASE
FROM ${BASE}
USER root
COPY . /opt/manifests
# Cargo reads no manifest without its targets, so empty files stand in for the sources.
RUN set -e; cd /opt/manifests; . ./tabilet-prepare.sh; \
    provide "cargo --version" cargo; \
    for manifest in $(find . -name Cargo.toml); do \
        mkdir -p "${manifest%/*}/src"; touch "${manifest%/*}/src/lib.rs" "${manifest%/*}/src/main.rs"; \
    done; \
    mkdir -p /.cargo; cargo vendor /opt/crates > /opt/config.toml; mv /opt/config.toml /.cargo/; \
    if [ -d /opt/crates ]; then chmod -R a+rX /opt/crates; fi
ENV CARGO_HOME=/tmp/cargo CARGO_NET_OFFLINE=true
