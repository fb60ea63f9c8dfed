for word do
    case $word in --output-junit | -N | --show-only* | --version) exec "$real" "$@" ;; esac
done
for word do
    shift
    [ "$word" = --stop-on-failure ] || set -- "$@" "$word"
done
run_for_report --output-junit "$report.junit" "$@"
conclude junit grep -q '<failure' "$report.junit"
