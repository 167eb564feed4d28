// The fixed commands behind a shell disk, for busybox and coreutils alike. What varies is an argument, or `$input`.

import { MOST_LINKS, SCAN_SECONDS } from './disk.ts';

export const STATUS = { changed: 75, outside: 76, denied: 77, timedOut: 78, circle: 79 } as const;

/** It comes first on stdout, where a runtime would also say that it found no shell. */
export const BEGUN = '+';

/** The limit on memory is for a line without an end, which a program would read whole, at the service's cost. */
export const framed = (script: string): string => `export LC_ALL=C
for tool in stat readlink head tail grep timeout dd base64 sha256sum; do command -v $tool > /dev/null || exit; done
printf ${BEGUN}
(ulimit -v 262144 2> /dev/null
${script}
)
echo "status $?" >&2`;

const FACTS = '%f %s %Y %u %g';
const READABLE = `[ -r "$1" ] || exit ${STATUS.denied}`;

/** Follows links itself, since the kernel would take an absolute one from the wrong root, and /proc/self for us. */
export const FIND = `# find
root=$1 rest=$2 fenced=$3 real= links=0
[ -e "$root/." ] || [ -f "$root" ] || exit ${STATUS.denied}
while [ -n "$rest" ]; do
  part=\${rest%%/*}
  case $rest in */*) rest=\${rest#*/} ;; *) rest= ;; esac
  case $part in
    '' | .) continue ;;
    ..) [ -n "$real" ] || [ -z "$fenced" ] || exit ${STATUS.outside}; real=\${real%/*}; continue ;;
  esac
  [ ! -d "$root$real/" ] || [ -x "$root$real/" ] || exit ${STATUS.denied}
  if [ ! -L "$root$real/$part" ]; then real=$real/$part; continue; fi
  [ $((links += 1)) -le ${MOST_LINKS} ] || exit ${STATUS.circle}
  if [ "$real/$part" = /proc/self ]; then link=1; else link=$(readlink "$root$real/$part") || exit ${STATUS.denied}; fi
  case $link in /*) [ -z "$fenced" ] || exit ${STATUS.outside}; real= ;; esac
  rest=$link/$rest
done
at=$root$real
if [ -e "\${at:-/}" ]; then stat -L -c '${FACTS}' "\${at:-/}" || exit; else echo; fi
printf %s "$real"`;

/** Only dd seeks in busybox. */
export const READ = `# read
${READABLE}
[ "$2" != 0 ] || exec head -c "$3" "$1"
dd if="$1" bs=65536 skip=$(($2 / 65536)) 2> /dev/null | tail -c "+$(($2 % 65536 + 1))" | head -c "$3"`;

const IN_TIME = `case $? in 0 | 1 | 141) ;; 124 | 143) exit ${STATUS.timedOut} ;; *) exit 1 ;; esac`;

export const RANGE = `# range
${READABLE}
timeout ${SCAN_SECONDS} sh -c 'tail -n "+$2" "$1" | head -n "$3"' sh "$@"
${IN_TIME}`;

/** `$input` has a word on each line. Only GNU's grep needs -a, and older busyboxes refuse it. */
export const MATCHES = `# matches
${READABLE}
text=; echo a | grep -a a > /dev/null 2>&1 && text=-a
timeout ${SCAN_SECONDS} grep $text -n -i -F -B "$2" -A "$2" -e "$input" "$1"
${IN_TIME}`;

/** A slash ends each name, since no name holds one. */
export const NAMES = `# names
${READABLE}
cd "$1" || exit ${STATUS.denied}
names() { [ -e "$1" ] || [ -L "$1" ] || return 0; printf '%s/' "$@"; }
names *; names .[!.]*; names ..?*`;

export const DESCRIBE = `# describe
cd "$1" || exit ${STATUS.denied}
set -f; IFS=/
stat -c '${FACTS} %n/' -- $input 2> /dev/null
printf '\\0'
for name in $input; do [ ! -L "./$name" ] || printf '%s/%s\\0' "$name" "$(readlink "./$name")"; done`;

/**
 * Writes in place, which keeps the inode that a bound file needs, with its owner, mode and attributes. The room is taken
 * first, so a full disk stops it before a byte is overwritten. `$input` holds the checksums that the file may have now,
 * the new checksum and the new content. None is an argument, since Docker's events repeat those.
 */
export const REPLACE = `# replace
trap '' HUP INT TERM PIPE
file=$1 size=$2; set -f; set -- $input; known=$1 sum=$2 data=$3
new() { printf %s "$data" | base64 -d; }
digest() { set -- $(sha256sum); echo "$1"; }
put() { dd of="$file" ibs=65536 obs=2097152 conv=notrunc,fsync 2> /dev/null; }
cut_to() { dd if=/dev/null of="$file" bs=1 seek="$1" 2> /dev/null; }
like_folder() { chown "$(stat -c %u:%g "\${1%/*}/")" "$1" 2> /dev/null || :; }
folder() { [ -d "$1/" ] || { folder "\${1%/*}" && mkdir "$1" && like_folder "$1"; }; }
[ "$sum" = none ] || [ "$(new | digest)" = "$sum" ] || { echo 'the content did not arrive whole' >&2; exit 1; }
[ ! -L "$file" ] || exit ${STATUS.changed}
now=none
if [ -e "$file" ]; then
  [ -r "$file" ] && [ -w "$file" ] || exit ${STATUS.denied}
  now=$(digest < "$file")
fi
case ,$known,$sum, in *,$now,*) ;; *) exit ${STATUS.changed} ;; esac
if [ "$sum" = none ]; then rm -f "$file"; exit; fi
if [ "$now" = none ]; then
  umask 022; partial=\${file%/*}/.portainer-mcp-partial
  folder "\${file%/*}" && rm -f "$partial" && new | cat > "$partial" && [ "$(digest < "$partial")" = "$sum" ] &&
    like_folder "$partial" && mv "$partial" "$file" && exit
  rm -f "$partial"; exit 1
fi
had=$(stat -c %s "$file") kept=$(base64 < "$file")
if [ "$size" -gt "$had" ] && ! new | tail -c "+$((had + 1))" | cat >> "$file"; then cut_to "$had"; exit 1; fi
new | put && cut_to "$size" && [ "$(digest < "$file")" = "$sum" ] && exit
printf %s "$kept" | base64 -d | put; cut_to "$had"
echo 'the disk did not take the new content' >&2; exit 1`;
