#!/usr/bin/env bash
# Runs clang-format, clang-tidy, ruff and mypy, and checks that the sources compile without the unity build.
# It reads the commands of the build in build/.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/install.sh
install_python_packages tools/lint-requirements.txt
PATH=$PWD/.venv/bin:$PATH

git ls-files -z '*.cpp' '*.hpp' '*.c' '*.h' | xargs -0 clang-format --dry-run --Werror
ruff check .
ruff format --check .
# Each folder of scripts is its own namespace.
git ls-files '*.py' ':!test' | xargs -n 1 dirname | sort -u | xargs -n 1 mypy --strict --ignore-missing-imports
python tools/compile_alone.py build
python tools/clang_tidy.py build
echo "The linters found nothing."
