ARG BASE
FROM ${BASE}
ARG PROJECT
USER root
COPY . /opt/manifests
RUN set -e; cd /opt/manifests; . ./tabilet-prepare.sh; \
    provide "python3 -c 'import ensurepip'" python3 python3-venv; \
    python3 -m venv /opt/venv; \
    for list in tabilet-hashed.txt tabilet-requirements.txt; do \
        if [ -s "$list" ]; then /opt/venv/bin/pip install --no-cache-dir -r "$list"; fi; \
    done; \
    if [ -n "$PROJECT" ]; then /opt/venv/bin/pip uninstall -qy "$PROJECT" 2>/dev/null; fi
# The project's own code is imported from the working copy alone.
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH PYTHONPATH=/workspace/src:/workspace
