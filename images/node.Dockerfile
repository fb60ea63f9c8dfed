ARG BASE
FROM ${BASE}
USER root
COPY . /opt/manifests
# Node finds /node_modules from /workspace. Links to the project's own packages are aimed at the working copy.
RUN set -e; cd /opt/manifests; . ./tabilet-prepare.sh; \
    provide "npm --version" nodejs npm; \
    npm pkg delete scripts; npm pkg delete scripts --workspaces 2>/dev/null || true; \
    if [ -f package-lock.json ] || [ -f npm-shrinkwrap.json ]; then npm ci; else npm install; fi; \
    mkdir -p node_modules; \
    if find . -mindepth 1 -name node_modules -prune ! -path ./node_modules -print | grep .; then \
        echo "Those workspaces need versions of their own, which an image cannot hold."; \
        echo "Use --image with a plain Node image, and --share each node_modules folder."; exit 1; \
    fi; \
    for link in node_modules/* node_modules/@*/*; do \
        if [ -L "$link" ]; then ln -sfn "/workspace/$(realpath -m --relative-to=. "$link")" "$link"; fi; \
    done; \
    mv node_modules /node_modules; rm -rf /root/.npm; \
    for scratch in .cache .vite .vite-temp; do rm -rf "/node_modules/$scratch"; ln -s /tmp "/node_modules/$scratch"; done
ENV PATH=/node_modules/.bin:$PATH npm_config_update_notifier=false npm_config_offline=true
