for word do
    case $word in --output-junit | -N | --show-only* | --version) exec "$real" "$@" ;; esac
done
run_for_report junit --output-junit "$report.junit" "$@"
exit_as_reported junit
