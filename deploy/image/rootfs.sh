#!/bin/bash
# rootfs.sh BINARY FOLDER: fills the folder with all that the image holds, which is the binary, the libraries that it
# links and the public root certificates. Run it on Debian.
set -euo pipefail
binary=$1 root=$2
umask 022

install -D "$binary" "$root/usr/local/bin/tidegate"
ldd "$binary" | grep -o '/[^ ]*' | while read -r library; do
  install -D "$library" "$root$library"
done
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
echo 'tidegate:x:65532:65532::/:' > "$root/etc/passwd"
echo 'tidegate:x:65532:' > "$root/etc/group"
echo 'hosts: files dns' > "$root/etc/nsswitch.conf"

# Licences, and the package versions that vulnerability scanners look for.
install -D -m 644 "$(dirname "$0")/../../LICENSE" "$root/usr/share/doc/tidegate/LICENSE"
install -m 644 /etc/os-release /etc/debian_version "$root/etc/"
mkdir -p "$root/var/lib/dpkg/status.d"
for package in libc6 libgcc-s1 ca-certificates; do
  if [[ -e /usr/share/doc/$package/copyright ]]; then
    install -D -m 644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
  fi
  if status=$(dpkg-query --status "$package" 2> /dev/null); then
    echo "$status" > "$root/var/lib/dpkg/status.d/$package"
  fi
done
