# Rebuilds the arguments: without -q, which hides the tests' names, and going on after a failure.
command= separated=
for word do
    case $word in
        --no-run | --list) exec "$real" "$@" ;;
        -* | +*) ;;
        run | r) if [ "$command" = nextest ]; then command=$word; else command=${command:-other}; fi ;;
        *) command=${command:-$word} ;;
    esac
done
case $command in
    test | t) own=--no-fail-fast ;;
    run | r) own="--no-fail-fast --tool-config-file=tabilet:$report.toml" ;;
    *) exec "$real" "$@" ;;
esac
last=$command
for word do
    shift
    case $word in
        -q | --quiet | --no-fail-fast | --fail-fast | --ff | --max-fail=*) continue ;;
        --) separated=1 ;;
    esac
    set -- "$@" "$word"
    # shellcheck disable=SC2086
    if [ "$word" = "$last" ]; then set -- "$@" $own && last=; fi
done
if [ -n "${TABILET_CARGO_FILTERS:-}" ]; then
    [ -n "$separated" ] || set -- "$@" --
    # shellcheck disable=SC2086
    set -- "$@" $TABILET_CARGO_FILTERS
fi
if [ "$own" = --no-fail-fast ]; then
    run_for_report "$@" 2>&1 | tee "$report.cargo"
    conclude cargo grep -qE 'error.*: (doc)?test failed' "$report.cargo"
fi
printf '[profile.default.junit]\npath = "%s"\n' "$report.junit" >"$report.toml"
run_for_report "$@"
conclude junit grep -qE '<(failure|error)' "$report.junit"
