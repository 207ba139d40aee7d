#!/bin/sh
# Waits for the end of its input, then stops the server in $2 and removes $1.
trap '' HUP INT TERM
read -r _

pid_file=$2/postmaster.pid
if read -r pid <"$pid_file" && [ "$pid" -gt 1 ] && kill -QUIT "$pid"; then
    # The server removes the file last, having killed any backend that takes over five seconds.
    tries=200
    while [ -e "$pid_file" ] && [ $((tries -= 1)) -gt 0 ]; do
        sleep 0.05
    done
fi
# An initdb that outlived the owner may still be adding files.
rm -rf "$1" || { sleep 2 && rm -rf "$1"; }
