# PID 1 of every container: runs one command, kills what it left, reports, and exits with its status.
# Only builtins run here, so a command that uses up every process slot cannot stall it.
# A background job starts with SIGINT and SIGQUIT ignored. Not every shell's `trap -` undoes that.
restore=
/usr/bin/env --default-signal=INT,QUIT /bin/sh -c : 2>/dev/null && restore='/usr/bin/env --default-signal=INT,QUIT'

IFS= read -r token || exit 125

# The child starts before its command is known, which takes a fork and an exec off each turn.
# It reads the command itself. Until it has, PID 1 keeps off the socket by waiting for `latch` to be killed.
# It is a fresh shell, so it runs a line for `/bin/sh -c --` itself.
while :; do :; done &
latch=$!
kill -STOP "$latch"
CHILD='
nl="
"
IFS= read -r line || line=
kill -9 "$1"
while kill -0 "$1" 2>/dev/null; do :; done
[ -n "$line" ] || exit 125
eval "set -- $line"
unset line nl
exec </dev/null
[ "$# $1 $2 $3" = "4 /bin/sh -c --" ] || exec "$@"
eval "set --; $4"
'
exec 3<&0
(trap - INT QUIT; exec $restore /bin/sh -c "$CHILD" /bin/sh "$latch") <&3 3<&- 2>&1 &
child=$!
# The trap only sets a flag: when traps nest, dash mixes up the exit statuses of the commands in them.
trap woken=1 CHLD
while kill -0 "$latch" && kill -0 "$child"; do wait "$latch"; done 2>/dev/null

status=
report_if_ended() {
    if [ -z "$status" ] && ! kill -0 "$child" 2>/dev/null; then
        wait "$child"
        status=$?
        kill -9 -1 2>/dev/null
        printf '%s%03d' "$token" "$status"
    fi
}

# PID 1 itself watches the controller's socket: no `kill` inside the container can end it.
# An empty line is a heartbeat; any other line, or the end of input, ends the container.
while :; do
    woken=
    report_if_ended
    [ -z "$woken" ] || continue
    if read -r line; then
        [ -z "$line" ] || break
    elif [ -z "$woken" ]; then
        break
    fi
done
exit "${status:-125}"
