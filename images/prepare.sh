# Sourced by each template's build step. Nothing set here stays in the image's environment.
if [ -f /opt/manifests/tabilet-ca.crt ]; then
    for name in SSL_CERT_FILE PIP_CERT NODE_EXTRA_CA_CERTS CARGO_HTTP_CAINFO GIT_SSL_CAINFO; do
        export "$name=/opt/manifests/tabilet-ca.crt"
    done
fi

# provide COMMAND PACKAGE...: install the packages if the command fails on this base.
provide() {
    probe=$1
    shift
    sh -c "$probe" >/dev/null 2>&1 && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
    rm -rf /var/lib/apt/lists/*
}

if command -v apt-get >/dev/null; then provide "git --version" git; fi
