#!/usr/bin/env bash
# usage: make-guest.sh MIRROR
# Unpacks Linux and OP-TEE from Debian's arm64 packages, and builds the firmware that boots them.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

mirror=$1
board=vexpress-qemu_armv8a
work=$guest/staging
rm -rf "$guest"
mkdir -p "$work"/{apt/lists/partial,apt/none,root/{usr/bin,usr/lib/modules,dev,proc,sys,tmp,host}}
cd "$work"

# A private apt state keeps trixie and arm64 out of the host's own.
touch apt/status
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
printf "%s [signed-by=$keyring] %s trixie main\n" deb "$mirror" deb-src "$mirror" >apt/sources.list
private=(-qq -o "Dir::State=$work/apt" -o "Dir::State::status=$work/apt/status"
  -o "Dir::Cache=$work/apt" -o "Dir::Etc::SourceList=$work/apt/sources.list"
  -o "Dir::Etc::SourceParts=$work/apt/none" -o APT::Architecture=arm64
  -o APT::Architectures=arm64 -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)")
apt-get "${private[@]}" update --error-on=any
kernel=$(apt-cache "${private[@]}" depends linux-image-arm64 | awk '/Depends: linux-image/ {print $2}')
apt-get "${private[@]}" download "$kernel" optee-os tee-supplicant libteec2 libc6 busybox-static
apt-get "${private[@]}" source --download-only arm-trusted-firmware >/dev/null
printf '%s\n' ./*.deb ./*.dsc | cut -c3- >"$guest/versions"

for deb in "$kernel"_*.deb optee-os_*.deb; do dpkg-deb -x "$deb" parts; done
for deb in {tee-supplicant,libteec2,libc6,busybox-static}_*.deb; do dpkg-deb -x "$deb" root; done
mv parts/boot/vmlinuz-* "$guest/kernel"
for module in tee optee netfs 9pnet 9pnet_virtio 9p failover net_failover virtio_net; do
  xz -dc "$(find parts -name "$module.ko.xz")" >"root/usr/lib/modules/$module.ko"
done
rm -rf root/usr/share root/usr/lib/*/gconv
ln -s usr/bin usr/lib root/
(cd root && find . | cpio --quiet -o -H newc -R 0:0) >"$guest/base.cpio"

# The variables of a make that called us must not reach the firmware's.
unset MAKEFLAGS
optee=$work/parts/usr/lib/optee/$board
{
  dpkg-source -x arm-trusted-firmware_*.dsc firmware &&
    make -C firmware -j"$(nproc)" CROSS_COMPILE=aarch64-linux-gnu- PLAT=qemu SPD=opteed \
      QEMU_USE_GIC_DRIVER=QEMU_GICV3 BL32_RAM_LOCATION=tdram \
      ARM_LINUX_KERNEL_AS_BL33=1 PRELOADED_BL33_BASE="$kernel_address" \
      BL32="$optee/tee-header_v2.bin" BL32_EXTRA1="$optee/tee-pager_v2.bin" \
      BL32_EXTRA2="$optee/tee-pageable_v2.bin" qemu_fw.bios
} >"$guest/firmware.log" 2>&1 || die "the firmware did not build: see $guest/firmware.log"
mv firmware/build/qemu/release/qemu_fw.bios "$guest/flash.bin"

cd "$guest"
rm -rf "$work"
