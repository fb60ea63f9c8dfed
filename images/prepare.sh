# Helpers for the steps that install a project. Nothing set here stays in the image's environment.
trusted=/tabilet/install/tabilet-ca.crt
if [ -f "$trusted" ]; then
    for name in SSL_CERT_FILE PIP_CERT REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS CARGO_HTTP_CAINFO GIT_SSL_CAINFO; do
        export "$name=$trusted"
    done
fi

# provide COMMAND PACKAGE...: install the packages if the command fails on this base.
provide() {
    probe=$1
    shift
    sh -c "$probe" >/dev/null 2>&1 && return
    [ -f /tmp/apt-is-updated ] || { apt-get update -qq && : >/tmp/apt-is-updated; }
    # A build that is cut short leaves no layer, so syncing each file would only cost time.
    DEBIAN_FRONTEND=noninteractive DEBCONF_NOWARNINGS=yes apt-get install -qq --no-install-recommends \
        -o Dpkg::Options::=--force-unsafe-io "$@" >/dev/null
}

# first_that_works COMMAND...
first_that_works() {
    until sh -c "$1"; do
        shift
        [ $# -gt 0 ] || return 1
        echo "Note: the first try failed, so this ran: $1"
    done
}

provide_uv() {
    provide "python3 -m pip --version" python3 python3-pip python3-venv
    python3 -m pip install -q --disable-pip-version-check --root-user-action=ignore --no-cache-dir --target /opt/uv 'uv>=0.9'
    ln -sf /opt/uv/bin/uv /opt/uv/bin/uvx /usr/local/bin/
}

provide_python_headers() {
    provide "test -f \$(python3 -c 'import sysconfig; print(sysconfig.get_path(\"include\"))')/Python.h" python3-dev
}

provide_from_npm() {
    npm install --global --prefix /opt/node --force --cache /tmp/npm --no-audit --no-fund --loglevel=error "$@"
}

# provide_node MAJOR
provide_node() {
    provide "npm --version" nodejs npm
    case $(node --version) in "v$1".*) ;; *) provide_from_npm "node@$1" ;; esac
    export PATH="/opt/node/bin:$PATH"
}

# provide_go VERSION: that one or a later one. Go's makers publish each release as a module.
provide_go() {
    provide "go version" golang-go
    have=$(go env GOVERSION)
    [ "$(printf 'go%s\n%s\n' "$1" "$have" | sort -V | tail -n 1)" != "$have" ] || return 0
    wanted=$(printf '%s\n1.21.0\n' "$1" | sort -V | tail -n 1)
    (cd /tmp && GOMODCACHE=/tmp/modules go mod download "golang.org/toolchain@v0.0.1-go$wanted.linux-$(go env GOARCH)")
    mv /tmp/modules/golang.org/toolchain@* /opt/go
    chmod -R a+rx /opt/go
}

# provide_rust [TOOLCHAIN]: /opt/rust comes first on PATH, so that rustup never goes looking for another.
provide_rust() {
    provide "cargo --version" cargo-web 2>/dev/null || provide "cargo --version" cargo
    case ${1:-} in nightly* | beta*) rustup toolchain install --profile minimal "$1" && export RUSTUP_TOOLCHAIN="$1" ;; esac
    [ "$(rustc --print sysroot)" = /usr ] || ln -sfn "$(rustc --print sysroot)" /opt/rust
}

# Java reads no bundle of certificates, only a key store.
java_trust_options() {
    [ -f "$trusted" ] || return 0
    java /tabilet/install/TrustStore.java "$trusted" /tmp/trusted.jks >&2
    echo "-Djavax.net.ssl.trustStore=/tmp/trusted.jks -Djavax.net.ssl.trustStoreType=JKS"
}
