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
# A runner that has reported its failures exits 0, so that all after it still runs. The host judges the failures.
export MAVEN_OPTS="${MAVEN_OPTS:-} -Dmaven.test.failure.ignore=true ${TABILET_MAVEN_ONLY:-}"
export GRADLE_OPTS="${GRADLE_OPTS:-} -Dorg.gradle.continue=true"
if [ -f gradlew ] || command -v gradle >/dev/null 2>&1; then
    scripts=${GRADLE_USER_HOME:-$HOME/.gradle}/init.d
    goes_on='gradle.taskGraph.whenReady { graph -> graph.allTasks.each { if (it instanceof Test) it.ignoreFailures = true } }'
    { mkdir -p "$scripts" && echo "$goes_on" >"$scripts/tabilet.gradle"; } 2>/dev/null
fi
# Else they would drop these variables, or replay a task's output and write no report.
export TURBO_ENV_MODE=loose TURBO_FORCE=true NX_SKIP_NX_CACHE=true NX_DAEMON=false
for folder in "$hooks"/bin/*; do
    if command -v "${folder##*/}" >/dev/null 2>&1; then PATH=$folder:$PATH; fi
done
exec "$@"
