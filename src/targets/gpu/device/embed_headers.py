"""Writes the C++ file that holds the kernels' headers and rocPRIM's block algorithms."""

import argparse
import re
from pathlib import Path

# Of block_sort.hpp, only the default algorithm: g++ rejects the merge sort of later versions.
ROCPRIM_PARTS = [
    "functional.hpp",
    "block/block_reduce.hpp",
    "block/block_scan.hpp",
    "block/detail/block_sort_bitonic.hpp",
]
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"]+)"|<[^>]+>).*$', re.MULTILINE)
# The standard library that rocPRIM gets is in its own namespace.
GLOBAL_STD = re.compile(r"(?<!\w)::std::")
LINE_COMMENT = re.compile(r"^[ \t]*//(?!.*Copyright).*\n", re.MULTILINE)


def locate(name: str, includer: Path) -> Path:
    """An include is named from its includer's folder or, since rocPRIM 6, from one above that."""
    for folder in includer.parents:
        if (folder / name).exists():
            return folder / name
    raise SystemExit(f"{includer} includes {name}, which is missing")


def flatten(header: Path, seen: set[Path]) -> str:
    """Inlines rocPRIM's own includes; kernels/platform/rocprim.hpp stands in for the others."""
    header = header.resolve()
    if header in seen:
        return ""
    text = header.read_text(encoding="utf-8")
    text = GLOBAL_STD.sub("std::", text)
    if seen:  # the first file keeps the licence for all
        text = LINE_COMMENT.sub("", text)
    seen.add(header)
    return INCLUDE.sub(
        lambda found: flatten(locate(found[1], header), seen) if found[1] else "", text
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--rocprim", type=Path, required=True)
    parser.add_argument(
        "--root", type=Path, required=True, help="headers are named from this folder"
    )
    parser.add_argument("headers", type=Path, nargs="+")
    arguments = parser.parse_args()

    texts = {
        path.relative_to(arguments.root).as_posix(): path.read_text("utf-8")
        for path in arguments.headers
    }
    texts["rocprim/version.hpp"] = flatten(arguments.rocprim / "rocprim_version.hpp", set())
    seen: set[Path] = set()
    texts["rocprim/block.hpp"] = "\n".join(
        flatten(arguments.rocprim / part, seen) for part in ROCPRIM_PARTS
    )
    entries = "".join(
        f'{{"{name}", R"embedded({text})embedded"}},\n' for name, text in sorted(texts.items())
    )
    arguments.output.write_text(
        '#include "targets/gpu/device/headers.hpp"\n\n'
        "std::span<const dg::gpu::Header> dg::gpu::embedded_headers() {\n"
        f"static const Header headers[] = {{\n{entries}}};\nreturn headers;\n}}\n",
        encoding="utf-8",
    )


if __name__ == "__main__":
    main()
