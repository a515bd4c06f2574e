#!/bin/bash
# Reads what to clean up from standard input, and cleans up when that closes: when the writer ends, however it ends.
trap '' HUP INT TERM
declare -A groups=()
folders=()

while read -r verb argument; do
  case $verb in
    watch) groups[$argument]=1 ;;
    forget) unset "groups[$argument]" ;;
    remove) folders+=("$argument") ;;
  esac
done

# On SIGQUIT PostgreSQL gives back its shared memory, which would otherwise last until the machine restarts.
for folder in "${folders[@]}"; do
  for lock in "$folder"/*/data/postmaster.pid; do
    if [[ -e $lock ]] && read -r pid < "$lock" && [[ -v groups[$pid] ]]; then
      kill -CONT "$pid" && kill -QUIT "$pid" && timeout 2 tail --pid "$pid" --sleep-interval 0.02 --follow /dev/null
    fi
  done
done

for group in "${!groups[@]}"; do kill -KILL -- "-$group"; done

# A dying server may still be writing.
for _ in 1 2 3 4 5; do rm -rf -- "${folders[@]}" && break; sleep 0.2; done
