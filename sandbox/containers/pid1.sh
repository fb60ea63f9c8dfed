# PID 1 of every container: runs one command, kills what it left, reports, and exits with its status.
# Once that has begun only builtins run here, so a command that uses up every process slot cannot stall it.

# A background job starts with SIGINT and SIGQUIT ignored. Not every shell's `trap -` undoes that.
restore=
/usr/bin/env --default-signal=INT,QUIT /bin/sh -c : 2>/dev/null && restore='/usr/bin/env --default-signal=INT,QUIT'

# The child starts before its command is known, which takes a fork and two execs off each turn.
# It waits for one line on a pipe that has no name. `$nl` stands for a line break in it.
command -p mkfifo /tmp/command 2>/dev/null && exec 3<>/tmp/command && command -p rm /tmp/command 2>/dev/null || exit 125
CHILD='
nl="
"
IFS= read -r line <&3
exec 3<&-
eval "set -- $line"
unset line nl
[ "$# $1 $2 $3" = "4 /bin/sh -c --" ] || exec "$@"
eval "set --; $4"
'
(trap - INT QUIT; exec $restore /bin/sh -c "$CHILD" /bin/sh) </dev/null 2>&1 &
child=$!

# The controller sends one line: a token that marks the report, then the command.
IFS= read -r line || exit 125
token=${line%% *}
# The trap only sets a flag: when traps nest, dash mixes up the exit statuses of the commands in them.
trap woken=1 CHLD
printf '%s\n' "${line#* }" >&3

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
