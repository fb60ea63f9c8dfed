ARG BASE
FROM ${BASE}
USER root
COPY . /opt/manifests
ENV GOMODCACHE=/opt/go-modules
RUN set -e; cd /opt/manifests; . ./tabilet-prepare.sh; \
    provide "go version" golang-go; \
    mkdir -p "$GOMODCACHE"; go mod download; chmod -R a+rX "$GOMODCACHE"
ENV GOPROXY=off GOFLAGS=-buildvcs=false GOCACHE=/tmp/go-build GOPATH=/tmp/go
