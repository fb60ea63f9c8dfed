[ "${1:-}" = test ] || exec "$real" "$@"
shift
wants_json=
for word do
    case $word in
        -json | -json=true) wants_json=1 ;;
        -c | -list | -list=*) exec "$real" test "$@" ;;
    esac
done
if [ -n "${TABILET_GO_RUN:-}" ]; then set -- -count=1 "-run=$TABILET_GO_RUN" "$@"; fi
as_text() {
    if [ -n "$wants_json" ]; then cat; else sed -n 's/.*"Output":"\(.*\)\\n".*/\1/; T; s/\\t/\t/g; s/\\"/"/g; p'; fi
}
run_for_report go test -json "$@" | tee "$report.go" | as_text
exit_as_reported go
