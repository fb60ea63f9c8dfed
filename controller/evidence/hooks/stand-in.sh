# The start of every script that stands in front of a program. It sets `real` and `report`.
real=
IFS=:
for folder in $PATH; do
    case $folder in /tabilet/hooks/*) continue ;; esac
    if [ -f "$folder/${0##*/}" ] && [ -x "$folder/${0##*/}" ]; then real=$folder/${0##*/} && break; fi
done
unset IFS
[ -n "${TABILET_REPORTS:-}" ] || exec "$real" "$@"
report=$TABILET_REPORTS/$$

# run_for_report ARGUMENTS...: the runs that a test itself starts are left alone. It may stand in a pipe.
run_for_report() {
    (unset TABILET_REPORTS; exec "$real" "$@")
    echo $? >"$report.status"
}

# conclude SUFFIX COMMAND...: COMMAND succeeds if the report tells why the runner failed.
conclude() {
    read -r status <"$report.status"
    done_file=$report.$1.done
    shift
    : >"$done_file"
    if [ "${status:=1}" != 0 ] && "$@" 2>/dev/null; then echo excused >"$done_file" && status=0; fi
    [ -z "${TABILET_FILES+set}" ] || status=0
    exit "$status"
}
