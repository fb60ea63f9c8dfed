# A Makefile or `env` may have replaced PYTHONPATH.
case ${PYTHONPATH:-} in
    /tabilet/hooks/python*) ;;
    *) export PYTHONPATH="/tabilet/hooks/python${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
exec "$real" "$@"
