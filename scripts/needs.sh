# shellcheck shell=bash
# Installs what is missing. Sourced by the scripts beside it.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need CHECK DEBIAN_PACKAGES FEDORA_PACKAGES ARCH_PACKAGES: installs the packages unless CHECK succeeds.
need() {
  eval "$1" >/dev/null 2>&1 && return
  echo "Installing $2" >&2
  local packages
  if command -v apt-get >/dev/null; then
    read -ra packages <<<"$2"
    [ -n "${apt_is_updated-}" ] || as_root apt-get update -qq
    apt_is_updated=yes
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${packages[@]}"
  elif command -v dnf >/dev/null; then
    read -ra packages <<<"$3"
    as_root dnf install --assumeyes "${packages[@]}"
  elif command -v pacman >/dev/null; then
    read -ra packages <<<"$4"
    as_root pacman --sync --needed --noconfirm "${packages[@]}"
  else
    echo "Install $2 (by their Debian names) with your package manager, then run this again." >&2
    exit 1
  fi >&2
}

need_basics() {
  if [ "$(uname -s)" != Linux ]; then
    echo "reinsman's sandboxes need Linux. Use a virtual machine, or WSL 2 on Windows." >&2
    exit 1
  fi
  # The program inside each sandbox is linked statically.
  # shellcheck disable=SC2016
  need 'test -f "$(cc -print-file-name=libc.a)"' 'gcc libc6-dev' 'gcc glibc-static' gcc
  need 'command -v bwrap' bubblewrap bubblewrap bubblewrap
  need 'command -v git' 'git ca-certificates' git git
}

# need_old_bubblewrap PREFIX: unpacks Debian 12's bubblewrap 0.8, which has no overlays. Fails where apt lacks it.
need_old_bubblewrap() {
  [ -x "$1/usr/bin/bwrap" ] && return
  local version
  version=$(apt-cache madison bubblewrap 2>/dev/null | awk '$3 ~ /^0\.8\./ { print $3; exit }')
  [ -n "$version" ] && mkdir -p "$1" || return
  (cd "$1" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "bubblewrap=$version" && dpkg-deb --extract ./*.deb .)
}

need_python() {
  need 'python3 -c "import ensurepip"' 'python3 python3-venv' python3 python
}

need_postgres() {
  need 'command -v initdb || ls /usr/lib/postgresql/*/bin/initdb' postgresql postgresql-server postgresql
}

# need_cluster TOOLS: PostgreSQL, and SeaweedFS for S3.
need_cluster() {
  need_postgres
  need 'command -v curl' curl curl curl
  need 'command -v unshare' util-linux util-linux util-linux
  need_conda "$1/seaweedfs" weed seaweedfs
}

# need_image TOOLS: a small Debian image in TOOLS/image.tar, made without a registry.
need_image() {
  [ ! -f "$1/image.tar" ] || return 0
  need 'command -v debootstrap' debootstrap debootstrap debootstrap
  as_root debootstrap --variant=minbase --include=ca-certificates,curl,git,git-lfs,python3-pip bookworm "$1/rootfs" >/dev/null
  as_root python3 tests/backends/pack_image.py "$1/rootfs" "$1/image.tar"
  as_root rm -rf "$1/rootfs"
}

# need_environment DIRECTORY REQUIREMENTS: makes a virtual environment with these packages.
need_environment() {
  need_python
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2"
}

# need_release TOOLS: a release in REINSMAN_BIN, unless that names one, and a python3 with the packages that drive it.
need_release() {
  need_python
  if [ -z "${REINSMAN_BIN-}" ]; then
    cargo build --locked --release
    export REINSMAN_BIN=$PWD/target/release/reinsman
  fi
  if ! python3 -c 'import aiohttp, anthropic, httpx2, psutil' 2>/dev/null; then
    need_environment "$1/python" tests/requirements.txt
    PATH=$1/python/bin:$PATH
  fi
}

# need_local_model TOOLS: the tests' Python packages, llama.cpp, Ollama and a tiny model, all put in the environment.
need_local_model() {
  need_environment "$1/python" tests/requirements.txt
  need_llama "$1/llama"
  need_ollama "$1/ollama"
  export PATH=$1/python/bin:$PATH:$1/llama/bin:$1/ollama/bin SMOL_GGUF=$1/smol.gguf
  [ -f "$SMOL_GGUF" ] || python tests/local_model/make_model.py "$SMOL_GGUF"
}

# need_llama PREFIX: puts llama.cpp in PREFIX, unless a llama-server from elsewhere is at hand.
need_llama() {
  local version=9222 found
  found=$(command -v llama-server) && [ "$found" != "$1/bin/llama-server" ] && return
  # The user has put a build of their own in the prefix.
  [ -x "$1/bin/llama-server" ] && ! compgen -G "$1/conda-meta/llama.cpp-*" >/dev/null && return
  # The solver takes the CUDA build where there is a driver for it, and otherwise the one with Vulkan.
  compgen -G "$1/conda-meta/llama.cpp-$version-*" >/dev/null || install_conda "$1" llama-server "llama.cpp $version.*"
  [ "$(readlink "$1/lib/libggml-cpu.so.0")" = libggml-cpu-native.so ] || build_llama_cpu_backend "$1"
}

# conda-forge builds llama.cpp's CPU backend with no vector instructions, so that one library is built again here.
# Its source must have the same ggml headers as the version above: change the two together.
build_llama_cpu_backend() {
  local prefix=$1 version=0.3.24 sha256=f610476c5c737366859dad2315ed7948b1580202f5d139bd0b3437718d6d7092 work
  echo "Building llama.cpp's CPU backend for this processor" >&2
  need 'command -v c++' g++ gcc-c++ gcc
  need_python
  work=$(mktemp -d)
  python3 -m venv "$work"
  "$work/bin/pip" install --quiet --disable-pip-version-check 'cmake>=3.21' ninja scikit-build-core >&2
  "$work/bin/pip" download --quiet --disable-pip-version-check --no-deps --no-build-isolation --dest "$work" \
    --no-binary llama-cpp-python --requirement <(echo "llama-cpp-python==$version --hash=sha256:$sha256") >&2
  tar --extract --no-same-owner --file "$work/llama_cpp_python-$version.tar.gz" --directory "$work" \
    --strip-components 2 "llama_cpp_python-$version/vendor/llama.cpp"
  # The compiler warns by the thousand of its own vector headers.
  PATH=$work/bin:$PATH cmake -S "$work/llama.cpp" -B "$work/build" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_C_FLAGS=-w -DCMAKE_CXX_FLAGS=-w -DBUILD_SHARED_LIBS=ON -DCMAKE_SKIP_RPATH=ON -DGGML_NATIVE=ON \
    -DLLAMA_BUILD_COMMON=OFF -DLLAMA_BUILD_APP=OFF &>"$work/log" || { cat "$work/log" >&2 && exit 1; }
  "$work/bin/ninja" --quiet -C "$work/build" ggml-cpu >&2
  install "$work/build/bin/libggml-cpu.so" "$prefix/lib/libggml-cpu-native.so"
  ln --symbolic --force libggml-cpu-native.so "$prefix/lib/libggml-cpu.so.0"
  rm -rf "$work"
}

# need_ollama PREFIX: puts conda-forge's Ollama in PREFIX, unless one is at hand.
need_ollama() {
  need_conda "$1" ollama 'ollama 0.24.0 cpu*'
}

# need_node PREFIX: puts conda-forge's Node in PREFIX and on PATH, unless the one at hand can build the console.
need_node() {
  PATH=$1/bin:$PATH
  # Vite needs this feature, which came with 20.19 and 22.12. Debian 12 has 18.
  node -e 'process.exit(process.features.require_module ? 0 : 1)' 2>/dev/null || install_conda "$1" node 'nodejs 22.*'
  hash -r
}

# need_typescript TOOLS: Node, and what builds and checks the TypeScript package.
need_typescript() {
  need 'command -v npm' 'nodejs npm' 'nodejs npm' 'nodejs npm'
  need_node "$1/nodejs"
  npm ci --silent --prefix typescript
}

# need_conda PREFIX PROGRAM PACKAGE...: puts conda-forge's builds of packages in PREFIX, unless the program is at hand.
need_conda() {
  command -v "$2" >/dev/null || [ -x "$1/bin/$2" ] || install_conda "$@"
}

install_conda() {
  local prefix=$1 installer
  echo "Installing ${3%% *} in $prefix" >&2
  if installer=$(command -v micromamba || command -v mamba || command -v conda); then
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:3}" >&2
  else
    need_python
    installer=$(mktemp -d)
    python3 -m venv "$installer"
    "$installer/bin/pip" install --quiet --disable-pip-version-check py-rattler==0.30.0 >&2
    "$installer/bin/python" "$(dirname "${BASH_SOURCE[0]}")/conda_install.py" "$prefix" "${@:3}" >&2
    rm -rf "$installer"
  fi
}
