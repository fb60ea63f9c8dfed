# PID 1 of every container: runs one command, kills what it left, reports, and exits with its status.
# Only builtins run here, so a command that uses up every process slot cannot stall it.
nl='
'
# A background job starts with SIGINT and SIGQUIT ignored. Not every shell's `trap -` undoes that.
restore=
/usr/bin/env --default-signal=INT,QUIT /bin/sh -c : 2>/dev/null && restore='/usr/bin/env --default-signal=INT,QUIT'

IFS= read -r line || exit 125
eval "set -- $line"
token=$1
shift

status=
report_if_ended() {
    woken=1
    if [ -z "$status" ] && [ -n "$child" ] && ! kill -0 "$child" 2>/dev/null; then
        status=125
        wait "$child"
        status=$?
        kill -9 -1 2>/dev/null
        printf '%s%03d' "$token" "$status"
    fi
}
child=
trap report_if_ended CHLD
(trap - INT QUIT; exec $restore "$@") </dev/null 2>&1 &
child=$!

# PID 1 itself watches the controller's socket: no `kill` inside the container can end it.
# An empty line is a heartbeat; any other line, or the end of input, ends the container.
while :; do
    report_if_ended
    woken=
    if read -r line; then
        [ -z "$line" ] || break
    elif [ -z "$woken" ]; then
        break
    fi
done
exit "${status:-125}"
