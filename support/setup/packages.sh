#!/usr/bin/env bash
# packages.sh GROUP...: installs the system packages that the groups (build, test, kit, java, python,
# lint) lack. It looks for what a package provides, so tools from elsewhere count.
set -euo pipefail

missing=()
need() { # need PACKAGE PROBE...
    "${@:2}" >/dev/null 2>&1 || missing+=("$1")
}

for group in "$@"; do
    case $group in
    build)
        need build-essential command -v "${CC:-cc}"
        need cmake command -v cmake
        need ninja-build command -v ninja
        need pkg-config command -v pkg-config
        need protobuf-c-compiler command -v protoc-c
        need libprotobuf-c-dev pkg-config --exists libprotobuf-c
        need libonnx-dev test -f /usr/include/onnx/onnx.proto -o -f /usr/local/include/onnx/onnx.proto
        need libyaml-dev pkg-config --exists yaml-0.1
        need libjansson-dev pkg-config --exists jansson
        need libmagickwand-dev pkg-config --exists MagickWand
        need libpng-dev pkg-config --exists libpng
        need libopenblas-dev pkg-config --exists openblas
        need libxgboost-dev pkg-config --exists xgboost
        need libsqlite3-dev pkg-config --exists sqlite3
        ;;
    test) need libcmocka-dev pkg-config --exists cmocka ;;
    deploy)
        need chromium command -v chromium
        need qemu-user command -v qemu-aarch64
        need gcc-aarch64-linux-gnu command -v aarch64-linux-gnu-gcc
        need libc6-dev-arm64-cross test -f /usr/aarch64-linux-gnu/include/stdio.h
        ;;
    deb)
        need dpkg-dev command -v dpkg-shlibdeps
        need file command -v file
        ;;
    fuzz)
        need clang command -v clang
        need libclang-rt-dev sh -c 'ls "$(clang -print-resource-dir)"/lib/*/libclang_rt.fuzzer*'
        ;;
    video) need ffmpeg command -v ffmpeg ;;
    kit) need patchelf command -v patchelf ;;
    java) need default-jre-headless sh -c 'java --version | grep -Eq "^[a-z]+ (1[7-9]|[2-9][0-9])"' ;;
    python) need python3-venv python3 -c 'import ensurepip, venv' ;;
    lint)
        need git command -v git
        need clang-format command -v clang-format
        need clang-tidy command -v clang-tidy
        ;;
    *) echo "packages.sh: there is no group $group" >&2 && exit 2 ;;
    esac
done
[ ${#missing[@]} -gt 0 ] || exit 0

as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-env}" >/dev/null; then
    echo "Weft needs these packages (Debian's names), and cannot install them here:" >&2
    echo "  ${missing[*]}" >&2
    echo "Install them with your package manager, then run make again." >&2
    exit 1
fi

# Somebody at a terminal is asked. With nobody there, only CI and root go ahead.
if [ -n "${CI:-}" ] && [ "$CI" != false ]; then
    answer=yes
elif [ -t 0 ]; then
    echo "Weft needs these packages: ${missing[*]}" >&2
    read -r -p "Install them with ${as_root[*]:+sudo }apt-get? [y/N] " answer || answer=no
elif [ ${#as_root[@]} = 0 ]; then
    answer=yes
else
    answer=no
fi
if [[ ${answer,,} != y && ${answer,,} != yes ]]; then
    echo "Nothing was installed. Run this, and then make again:" >&2
    echo "  ${as_root[*]:+sudo }apt-get install --no-install-recommends ${missing[*]}" >&2
    exit 1
fi
echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
"${as_root[@]}" apt-get update -qq || echo "apt-get update failed; trying the lists at hand" >&2
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
