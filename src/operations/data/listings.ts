// Shell functions that describe a tree of files, whatever their names. They work from the current folder.

/** A line for each entry below $1 but folders and sockets: its kind, mode, owner, size, name and a link's target. */
export const LIST_FILES = `list_files() {
  find "$1" ! -type d ! -type s -print0 | xargs -0 -r stat -c '%A %u:%g %s %N' | sort
}`;

/**
 * What busybox's tar leaves out: the times of folders and the owners of links. One line has those, and the names follow,
 * each ended by a NUL.
 */
export const LIST_EXTRAS = `list_extras() {
  find "$1" \\( -type d -o -type l \\) -print0 > /tmp/names
  xargs -0 -r stat -c '%A:%u:%g:%Y' < /tmp/names | tr '\\n' ' '
  echo
  cat /tmp/names
}`;

/** Differs after any change below $1. */
export const STAMP = `stamp() { find "$1" -print0 | xargs -0 stat -c '%z %s' | sort | md5sum | cut -c 1-32; }`;

export const APPLY_EXTRAS = `apply_extras() {
  read -r extras
  for extra in $extras; do
    IFS= read -r -d '' name
    owner=\${extra#*:}
    case $extra in
      d*) touch -c -d "@\${extra##*:}" "$name" ;;
      l*) chown -h "\${owner%:*}" "$name" ;;
    esac
  done
}`;
