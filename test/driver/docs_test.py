"""Runs the manual's code, in a folder that holds only examples/ and test/.

A page's `sh` blocks run in order. Its `cpp` blocks together are the body of one `main`. Other
blocks, such as `console` for what needs a GPU or an installation, are not run.
"""

import os
import re
import unittest

from driver_case import BUILD, ROOT, DriverCase

PAGES = ("getting-started", "driver", "cpp", "migraphx", "dynamic-shapes", "quantization")


def code_of(page: str, language: str) -> str:
    text = (ROOT / "docs" / f"{page}.md").read_text()
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


class DocsTest(DriverCase):
    def run_cpp(self, code: str) -> None:
        includes = "".join(re.findall(r"^#include.*\n", code, re.MULTILINE))
        body = re.sub(r"^#include.*\n", "", code, flags=re.MULTILINE)
        (self.folder / "page.cpp").write_text(f"{includes}int main() {{\n{body}}}\n")
        library = BUILD / "lib"
        flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}"]
        link = [f"-L{library}", f"-Wl,-rpath,{library}", "-ldynagraph"]
        self.execute(os.environ.get("CXX", "c++"), *flags, "page.cpp", *link, "-o", "page")
        self.execute("./page")

    def test_pages(self) -> None:
        for folder in ("examples", "test"):
            (self.folder / folder).symlink_to(ROOT / folder)
        path = {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}
        for page in PAGES:
            with self.subTest(page):
                shell, cpp = code_of(page, "sh"), code_of(page, "cpp")
                self.assertTrue(shell or cpp)
                self.execute("bash", "-euo", "pipefail", "-c", shell, env=path)
                if cpp:
                    self.run_cpp(cpp)


if __name__ == "__main__":
    unittest.main()
