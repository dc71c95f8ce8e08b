# shellcheck shell=bash disable=SC2154 # lab.sh and common.sh set the variables
# What a new cluster starts with: the images that it needs itself, cluster DNS, and volumes.

pack_image() ( # PROGRAM: writes PROGRAM.tar, the image localhost/NAME:lab, which holds that one file
  cd "${1%/*}" || exit
  local name=${1##*/}
  tar --create --file=layer.tar "$name"
  jq -n --arg layer "sha256:$(sha256sum <layer.tar | cut -c-64)" --arg arch "$(dpkg --print-architecture)" --arg program "/$name" \
    '{os: "linux", architecture: $arch, rootfs: {type: "layers", diff_ids: [$layer]}, config: {Entrypoint: [$program]}}' >config.json
  jq -n --arg tag "localhost/$name:lab" '[{Config: "config.json", RepoTags: [$tag], Layers: ["layer.tar"]}]' >manifest.json
  tar --create --file="$name.tar" config.json layer.tar manifest.json
)

make_images() { # a node imports what it finds in its /opt/images when it starts
  local node
  mkdir -p "$lab/images"
  gcc -Os -static -s -o "$lab/images/pause" "$here/pause.c"
  cp "$bin/coredns" "$lab/images"
  pack_image "$lab/images/pause"
  pack_image "$lab/images/coredns"
  for node in $(nodes); do install -Dt "$lab/$node/root/opt/images" "$lab/images/pause.tar"; done
  mv "$lab/images/coredns.tar" "$lab/node1/root/opt/images"
}

addons() {
  local node i
  cat "$here/addons.yaml"
  for node in $(nodes); do
    for i in 1 2; do
      install -d -m 777 "$lab/$node/root/var/lib/volumes/$i"
      sed "s/@NODE@/$node/g; s/@INDEX@/$i/g" "$here/volume.yaml"
    done
  done
}
