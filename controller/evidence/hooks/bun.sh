[ "${1:-}" = test ] || exec "$real" "$@"
shift
for word do
    case $word in --reporter-outfile*) exec "$real" test "$@" ;; esac
done
for word do
    shift
    case $word in --bail | --bail=*) ;; *) set -- "$@" "$word" ;; esac
done
run_for_report test --reporter=junit "--reporter-outfile=$report.junit" "$@" 2>&1 | tee "$report.log"
# A file that does not load is in no report.
only_tests_failed() { grep -q '<failure' "$report.junit" && ! grep -q 'Unhandled error between tests' "$report.log"; }
conclude junit only_tests_failed
