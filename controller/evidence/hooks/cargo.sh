# Rebuilds the arguments: without -q, which hides the tests' names, and going on after a failure.
command= separated=
for word do
    case $word in
        --no-run | --list) exec "$real" "$@" ;;
        -* | +*) ;;
        *) command=${command:-$word} ;;
    esac
done
case $command in test | t) ;; *) exec "$real" "$@" ;; esac
for word do
    shift
    case $word in
        -q | --quiet | --no-fail-fast) continue ;;
        --) separated=1 ;;
    esac
    set -- "$@" "$word"
    if [ "$word" = "$command" ]; then set -- "$@" --no-fail-fast && command=; fi
done
if [ -n "${TABILET_CARGO_FILTERS:-}" ]; then
    [ -n "$separated" ] || set -- "$@" --
    # shellcheck disable=SC2086
    set -- "$@" $TABILET_CARGO_FILTERS
fi
run_for_report cargo "$@" 2>&1 | tee "$report.cargo"
exit_as_reported cargo
