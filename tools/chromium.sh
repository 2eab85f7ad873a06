#!/usr/bin/env bash
# Prints the path of the Chromium that tests the HTML pages: APCC_CHROMIUM, or one on PATH.
# conda-forge has none, so with --install, root on Debian gets Debian's if there is no other.
set -euo pipefail

find_chromium() {
  local name
  for name in chromium-headless-shell chromium chromium-browser google-chrome; do
    if command -v "${APCC_CHROMIUM:-$name}"; then return 0; fi
  done
  return 1
}

if find_chromium; then exit 0; fi
if [[ -n ${APCC_CHROMIUM:-} ]]; then
  echo "APCC_CHROMIUM names $APCC_CHROMIUM, which is not a program." >&2
  exit 2
fi
if [[ ${1:-} == --install && $EUID == 0 && -e /etc/debian_version ]]; then
  echo "Installing Debian's chromium-headless-shell" >&2
  export DEBIAN_FRONTEND=noninteractive
  if apt-get update -qq >&2 &&
    apt-get install -qq --no-install-recommends chromium-headless-shell fonts-dejavu-core >&2 &&
    find_chromium; then exit 0; fi
fi
echo "The tests of the HTML pages need Chromium, and are skipped without it. Install it, as with" \
  "\`sudo apt-get install chromium-headless-shell\`, or set APCC_CHROMIUM to its path." >&2
exit 2
