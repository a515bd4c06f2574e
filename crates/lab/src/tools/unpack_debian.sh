#!/bin/bash
# unpack_debian.sh PREFIX PACKAGE...: unpacks Debian packages, with their programs linked from PREFIX/bin. The machine's
# own package lists stay as they are, and no package's scripts run.
set -euo pipefail
prefix=$1
mkdir -p "$prefix"/{bin,apt/lists/partial}
cd "$prefix/apt"

apt=(apt-get -qq -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" download "${@:2}"
for package in *.deb; do dpkg --extract "$package" "$prefix"; done

cd "$prefix"
rm -r apt
find "$prefix/usr" -maxdepth 2 -path "$prefix/usr/*bin/*" -exec ln -sf {} bin/ \;
