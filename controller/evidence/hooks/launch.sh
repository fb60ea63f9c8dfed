# Starts a check so that any test runner in it reports each test: launch.sh FOLDER PROGRAM ARGUMENTS...
# The image needs nothing but a shell.
# Compiled parts of an installed project are built again if their sources have changed.
if [ -f /opt/tabilet/rebuild ]; then /bin/sh /opt/tabilet/rebuild || exit 1; fi
cd "./$1" || exit 127
shift
hooks=/tabilet/hooks
export TABILET_REPORTS=/tabilet/reports
export PYTHONPATH="$hooks/python${PYTHONPATH:+:$PYTHONPATH}"
export NODE_OPTIONS="--require=$hooks/node/hook.cjs${NODE_OPTIONS:+ $NODE_OPTIONS}"
# A known failure in one module must not keep the others' tests from running.
export MAVEN_OPTS="${MAVEN_OPTS:-} -Dmaven.test.failure.ignore=true ${TABILET_MAVEN_ONLY:-}"
export GRADLE_OPTS="${GRADLE_OPTS:-} -Dorg.gradle.continue=true"
for folder in "$hooks"/bin/*; do
    if command -v "${folder##*/}" >/dev/null 2>&1; then PATH=$folder:$PATH; fi
done
exec "$@"
