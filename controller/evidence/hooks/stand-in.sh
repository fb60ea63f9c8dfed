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

# run_for_report SUFFIX ARGUMENTS...: the runs that a test itself starts are left alone.
run_for_report() {
    done_file=$report.$1.done
    shift
    (unset TABILET_REPORTS; exec "$real" "$@")
    echo $? >"$done_file"
}

exit_as_reported() {
    read -r status <"$report.$1.done"
    exit "${status:-1}"
}
