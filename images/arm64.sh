# shellcheck shell=bash
# Sourced at the repository's root, this makes Go compile for arm64 against what sysroot.sh put in dist/arm64/sysroot.
# The images and the tests under OP-TEE both use it, and so share Go's build cache.
export GOARCH=arm64 CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$PWD/dist/arm64/sysroot/pkgconfig
# libzmq's own libraries are the loader's business, and the packer checks that each is there.
export CGO_LDFLAGS=-Wl,--allow-shlib-undefined
# For -ldflags. Go's cache keeps the folder that pkg-config first named, which may be in a clone that is gone.
# shellcheck disable=SC2034
find_libzmq=-extldflags=-L$PWD/dist/arm64/sysroot/usr/lib/aarch64-linux-gnu
