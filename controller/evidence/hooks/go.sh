[ "${1:-}" = test ] || exec "$real" "$@"
shift
wants_json=
for word do
    case $word in
        -json | -json=true) wants_json=1 ;;
        -c | -list | -list=*) exec "$real" test "$@" ;;
    esac
done
for word do
    shift
    case $word in -failfast | --failfast | -failfast=*) ;; *) set -- "$@" "$word" ;; esac
done
if [ -n "${TABILET_GO_RUN:-}" ]; then set -- -count=1 "-run=$TABILET_GO_RUN" "$@"; fi
as_text() {
    if [ -n "$wants_json" ]; then cat; else sed -n 's/.*"Output":"\(.*\)\\n".*/\1/; T; s/\\t/\t/g; s/\\"/"/g; p'; fi
}
# Before Go 1.24, the compiler's errors are no events.
run_for_report test -json "$@" 2>"$report.errors" | tee "$report.go" | as_text
tee -a "$report.go" <"$report.errors" >&2

# tests_of ACTIONS: the top-level tests of `package` that have had one of these events.
tests_of() {
    grep -F "\"Package\":\"$package\"" "$report.go" | sed -nE "s/.*\"Action\":\"($1)\".*\"Test\":\"([^\"/]*)\".*/\2/p"
}

# A crash ends a package's run, so its other tests are run in a new one.
run_the_rest() {
    for word do
        shift
        case $word in . | *...) continue ;; ./* | ../*) [ ! -d "$word" ] || continue ;; esac
        grep -qF "\"Package\":\"$word\"" "$report.go" || set -- "$@" "$word"
    done
    over=
    while ! grep -F "\"Package\":\"$package\"" "$report.go" | grep -qE '"Output":"(PASS|FAIL)\\n"'; do
        ended=$({ echo "$over" | tr '|' '\n'; tests_of 'pass|fail|skip'; } | sort -u | paste -sd '|' -)
        # Where no test has been blamed, it was the last to start.
        [ "$ended" != "$over" ] || ended=$({ echo "$over" | tr '|' '\n'; tests_of 'run|cont' | tail -n 1; } | sort -u | paste -sd '|' -)
        [ "$ended" != "$over" ] || return 0
        over=$ended
        (unset TABILET_REPORTS; exec "$real" test -json "-skip=^(${over#|})\$" "$package" "$@") 2>/dev/null | tee -a "$report.go" | as_text
    done
}
for package in $(sed -n 's/.*"Action":"fail","Package":"\([^"]*\)","Elapsed".*/\1/p' "$report.go"); do
    run_the_rest "$@"
done
conclude go grep -qE '"Action":"fail"|^FAIL.* failed\]' "$report.go"
