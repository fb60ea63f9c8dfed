# A package's script may have replaced NODE_OPTIONS.
case ${NODE_OPTIONS:-} in
    */tabilet/hooks/*) ;;
    *) export NODE_OPTIONS="--require=/tabilet/hooks/node/hook.cjs ${NODE_OPTIONS:-}" ;;
esac
exec "$real" "$@"
