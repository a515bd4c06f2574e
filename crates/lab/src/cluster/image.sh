#!/bin/bash
# image.sh TAG BUSYBOX: writes image.tar, which holds only busybox. Its /lib points into /usr, so a pod that mounts the
# machine's /usr can run the machine's programs.
set -euo pipefail
tag=$1 busybox=$2

mkdir -p root/{busybox,etc,tmp,usr}
cp "$busybox" root/busybox/
for applet in sh sleep test cat ls; do ln -s busybox "root/busybox/$applet"; done
ln -s usr/lib usr/lib64 root/
echo root:x:0:0::/tmp:/busybox/sh > root/etc/passwd
echo root:x:0: > root/etc/group
tar -C root -cf layer.tar .

cat > config.json << END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum < layer.tar | cut -c-64)"]},
 "config": {"Env": ["PATH=/busybox:/usr/bin"], "Cmd": ["sh", "-c", "trap 'exit 0' TERM; sleep 2147483647 & wait"]}}
END
echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$tag\"], \"Layers\": [\"layer.tar\"]}]" > manifest.json
tar -cf image.tar manifest.json config.json layer.tar
