# PID 1 of every container: runs one command, kills what it left, reports, and exits with its status.
# Only builtins run here, so a command that uses up every process slot cannot stall it.

# A background job starts with SIGINT and SIGQUIT ignored. Not every shell's `trap -` undoes that.
restore=
/usr/bin/env --default-signal=INT,QUIT /bin/sh -c : 2>/dev/null && restore='/usr/bin/env --default-signal=INT,QUIT'

# The controller sends one line: a token that marks the report, then the command. `$nl` stands for a line break in it.
nl='
'
IFS= read -r line || exit 125
eval "set -- $line"
token=$1
shift

status=
report_if_ended() {
    if [ -z "$status" ] && ! kill -0 "$child" 2>/dev/null; then
        wait "$child"
        status=$?
        kill -9 -1 2>/dev/null
        printf '%s%03d' "$token" "$status"
    fi
}

# The trap only sets a flag: when traps nest, dash mixes up the exit statuses of the commands in them.
trap woken=1 CHLD
(trap - INT QUIT; exec $restore "$@") </dev/null 2>&1 &
child=$!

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
