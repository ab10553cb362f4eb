# Runs a program, and ends it with all its descendants when transship does, even by kill -9.
# The arguments are its private folder and its command. Descriptor 9 is a pipe that only transship can write to.
transship_folder=$1
shift
exec 8<&0
"$@" <&8 8<&- 9<&- &
program=$!
exec 7>&2 8<&- </dev/null >/dev/null 2>&1
{ read -r _ <&9; kill -KILL $program; } 7>&- &
watcher=$!
wait $program
echo $? >"$transship_folder/status"
kill -KILL $watcher
# On Linux this shell inherits every orphan below it. The subshell lets it reap them.
children= tries=0
while read -r children </proc/$$/task/$$/children; [ -n "$children" ] && [ $((tries += 1)) -lt 10000 ]; do
    kill -KILL $children
    (:)
done
exec 7>&-
while read -r _ <&9; do :; done
rm -rf "$transship_folder"
kill -KILL 0
