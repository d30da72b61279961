#!/usr/bin/env bash
# Usage: arm_python.sh FOLDER PYTHON. Makes FOLDER/python, which runs Debian's Python for 64-bit ARM under qemu-user,
# with the packages that the tests of the kernels import. PYTHON is this machine's, with pip. Nothing outside FOLDER changes.
set -euo pipefail
mkdir -p "$1"
folder=$(realpath "$1") host_python=$2
rm -rf "$folder"/{apt,root,packages,python}

# With lists of its own and nothing counted as installed, apt fetches all that the interpreter needs.
mkdir -p "$folder"/apt/{lists,archives}/partial
touch "$folder/apt/status"
apt=(apt-get --quiet=2 -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$folder/apt"
     -o Dir::State::Lists="$folder/apt/lists" -o Dir::State::Status="$folder/apt/status")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
for package in "$folder"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$folder/root"; done
rm -r "$folder/apt"
[ -e "$folder/root/lib" ] || ln -s usr/lib "$folder/root/lib"

interpreter=$(realpath "$folder/root/usr/bin/python3")
"$host_python" -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' |
    "$host_python" -m pip install --quiet --no-warn-conflicts --target "$folder/packages" \
        --python-version "${interpreter##*python}" \
        --only-binary :all: --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        --requirement /dev/stdin pytest pytest-timeout hypothesis pandas pyarrow

# The Cortex-A72 has only what every such processor has. The script passes for the interpreter, so that it can start others.
cat > "$folder/python" <<SCRIPT
#!/bin/sh
export PYTHONHOME="$folder/root/usr" PYTHONPATH="$folder/packages"
exec qemu-aarch64 -cpu cortex-a72 -L "$folder/root" -0 "$folder/python" "$interpreter" "\$@"
SCRIPT
chmod +x "$folder/python"
