"""The plan that `compile` reports, and the page that `perf` writes."""

import unittest
from html.parser import HTMLParser

import onnx
from driver_case import PICK, DriverCase

COUNTED_LOOP = """g (float[n] x) => (float[] y) <int64 trips = {TRIPS}, bool yes = {1}> {
  y = Loop(trips, yes, x) <body = b (int64 i, bool go, float[n] a) => (bool on, float[n] c) {
    on = Identity(go)
    c = Sin(a) }> }"""
WHILE_LOOP = """g (float[1] x) => (float[] y) <bool yes = {1}> {
  y = Loop(, yes, x) <body = b (int64 i, bool go, float[1] a) => (bool[1] on, float[1] c) {
    limit = Constant<value = float[1] {16}>()
    c = Add(a, a)
    on = Less(c, limit) }> }"""
# The slice's length is a difference of two sizes that nothing bounds.
TAIL_OF_RANGE = """g (int64 n, int64[1] first) => (int64[] y)
  <int64 zero = {0}, int64 one = {1}, int64[1] last = {9223372036854775807}> {
  r = Range(zero, n, one)
  y = Slice(r, first, last) }"""
FIGURES = ("kernel_launches", "host_syncs", "stages", "device_bytes")


class PlanTest(DriverCase):
    def plan(self, *words):
        return self.report("compile", *words, "-o", "program.dgp")

    def test_it_foretells_a_run(self) -> None:
        product = (
            "g (float[n, 8] x) => (float[] y) <float[8] w = {1,2,3,4,5,6,7,8}> { y = Mul(x, w) }"
        )
        for graph in (None, product, COUNTED_LOOP.replace("TRIPS", "70")):
            with self.subTest(graph):
                words = (self.model(graph) if graph else PICK, "--sim", "--batch", 1000)
                plan, run = self.plan(*words), self.report("time", *words, "-n", 1)
                for key in FIGURES[:3]:
                    self.assertEqual(plan[key], run[key], key)
                self.assertAlmostEqual(plan["device_bytes"], run["device_bytes"], delta=256)
                self.assertNotIn("assumed_size", plan)
        self.assertLess(plan["kernels"], 8)
        self.assertGreaterEqual(plan["kernel_launches"], 70)

    def test_it_counts_only_the_steps_for_its_sizes(self) -> None:
        model = self.model("g (float[n] x) => (float[] y) { y = Softmax(x) }")
        for size in (8, 100_000):
            words = (model, "--sim", "--default-dyn-dim", "{min:1,max:1000000}", "--batch", size)
            run = self.report("run", *words)
            self.assertEqual(self.plan(*words)["kernel_launches"], run["kernel_launches"])

    def test_it_needs_no_gpu(self) -> None:
        small, large = (self.plan(PICK, "--arch", "gfx90a", "--batch", n) for n in (10, 100_000))
        self.assertIn("Planned for: values f32[100000]", self.errors)
        self.assertGreater(large["device_bytes"], small["device_bytes"] + 2 * 4 * 99_000)
        self.assertTrue(0 < small["kernels"] <= small["kernel_launches"])
        self.assertEqual(small["host_syncs"], 0)

    def test_a_loop_that_data_ends_has_assumed_trips(self) -> None:
        plan = self.plan(self.model(WHILE_LOOP), "--sim")
        self.assertEqual((plan["assumed_size"], plan["host_syncs"]), (100, 0))
        self.assertGreater(plan["kernel_launches"], 100)
        self.assertIn("depends on data", self.errors)

    def test_the_host_has_figures_and_a_model_without_ranks_a_warning(self) -> None:
        self.assertLessEqual({*FIGURES, "kernels"}, set(self.plan(PICK, "--cpu")))
        model = self.model("g (float[] x) => (float[] y) { y = Neg(x) }")
        self.assertNotIn("kernels", self.plan(model, "--sim"))
        self.assertIn("has no plan", self.errors)


class Page(HTMLParser):
    def __init__(self, path) -> None:
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs) -> None:
        self.tags.add(tag)
        self.attributes += attrs
        self.text += "|"

    def handle_data(self, data) -> None:
        self.text += data


class PageTest(DriverCase):
    def page(self, *words):
        self.drive("perf", *words, "-n", 1, "--html", "page.html")
        return Page(self.folder / "page.html")

    def test_it_shows_sizes_and_each_wait(self) -> None:
        text = self.page(PICK, "--sim", "--batch", 7, "--fill1", "values").text
        self.assertRegex(text, r"\|7\|7\|100.0%\|+Compress")
        self.assertIn("None before the end", text)
        for target in ("--cpu", "--ref"):
            self.assertIn("|0|128|0.0%", self.page(PICK, target, "--fill0", "values").text)
        page = self.page(self.model(WHILE_LOOP), "--sim", "--fill1", "x")
        self.assertIn("Host waits|0|", page.text)
        self.assertIn("Loop 'y': unless its trips stay the same", page.text)
        page = self.page(self.model(TAIL_OF_RANGE), "--sim", "--fill1", "n", "--fill1", "first")
        self.assertIn("Host waits|1|", page.text)
        self.assertIn("|1|the next stage is sized by what Range 'r' found", page.text)
        self.assertEqual(page.attributes.count(("class", "wait")), 1)

    def test_names_stay_text(self) -> None:
        path = self.model(WHILE_LOOP)
        words = (path, "--cpu", "--fill1", "x")
        name = '"><script>alert(1)</script><img src=x> &lt;'
        model = onnx.load(path)
        loop = model.graph.node[0]
        plain = self.page(*words)
        for node in (loop, *loop.attribute[0].g.node):
            node.name = name + "BYTE"
        path.write_bytes(model.SerializeToString().replace(b"BYTE", b"\xff\0\n\xc3"))
        page = self.page(*words)
        self.assertIn(f"Loop '{name}\ufffd  \ufffd'", page.text)
        self.assertTrue(any(name in value for key, value in page.attributes if key == "title"))
        self.assertEqual(page.tags, plain.tags)
        self.assertEqual(dict(page.attributes).keys(), dict(plain.attributes).keys())
        self.assertFalse({"script", "link", "img"} & page.tags)

    def test_it_overwrites_no_model(self) -> None:
        model = self.model(WHILE_LOOP)
        before = model.read_bytes()
        self.drive("perf", model, "--cpu", "--fill1", "x", "--html", model, status=2)
        self.assertEqual(model.read_bytes(), before)


if __name__ == "__main__":
    unittest.main()
