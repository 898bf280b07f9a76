# Functions that install missing dependencies; sourced from the repository's root.

install_system_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu: install the equivalents of tools/packages.txt yourself." >&2
    return
  fi
  local missing=() package
  while read -r package; do
    [[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" == installed ]] || missing+=("$package")
  done <tools/packages.txt
  ((${#missing[@]})) || return 0
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# install_python_packages REQUIREMENTS: into .venv, once for each version of that file.
install_python_packages() {
  [[ -x .venv/bin/python ]] || python3 -m venv .venv
  local installed
  installed=".venv/installed-$(basename "$1")"
  cmp -s "$1" "$installed" && return
  .venv/bin/python -m pip install --quiet --disable-pip-version-check -r "$1"
  cp "$1" "$installed"
}

# For the plug-in provider, which then loads in this release of onnxruntime and all later ones. PyPI's wheel has no
# headers, and Debian's are too old. With no micromamba, the build says what else to do.
install_onnxruntime_headers() {
  [[ ! -d build/onnxruntime/include ]] && command -v micromamba >/dev/null || return 0
  micromamba create --quiet --yes --no-deps --prefix "$PWD/build/onnxruntime" --channel conda-forge \
    'onnxruntime-cpp=1.24.2=*_cpu' || echo "onnxruntime's headers could not be installed." >&2
}

# A CPU-only PyTorch, which exports the trained models that are not published as ONNX. It comes from conda-forge, since
# PyPI's brings gigabytes of CUDA libraries. With no micromamba, those models' tests are skipped.
install_exporter() {
  [[ -z "${EXPORTER_PYTHON:-}" ]] && command -v micromamba >/dev/null || return 0
  local prefix=$PWD/build/exporter
  if ! cmp -s tools/exporter-packages.txt "$prefix/installed"; then
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge --file tools/exporter-packages.txt
    cp tools/exporter-packages.txt "$prefix/installed"
  fi
  export EXPORTER_PYTHON=$prefix/bin/python
}

# Debian 12's hipRTC knows no MI300 and no RDNA 3 or 4. With no micromamba, their kernels' tests are skipped.
install_hiprtc_6() {
  [[ ! -e build/rocm/6/lib/libhiprtc.so.6 ]] && command -v micromamba >/dev/null || return 0
  micromamba create --quiet --yes --prefix "$PWD/build/rocm/6" --channel conda-forge 'hip-runtime-amd=6.3'
}
