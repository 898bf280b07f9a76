"""The benchmark command and its measures of accuracy. No time is judged here."""

import json
import shutil
import sys
import unittest
from xml.etree import ElementTree

import numpy
from driver_case import DRIVER, ROOT, DriverCase

BENCH = ROOT / "tools" / "bench"
sys.path.insert(0, str(BENCH))

import publish  # noqa: E402
from chart import line_chart  # noqa: E402
from detection_metrics import Detections, matched_share, mean_average_precision  # noqa: E402


def squares(*rows: tuple[float, float]) -> Detections:
    """Each row is the left edge of a square of 100 pixels, and its score."""
    boxes = numpy.array([[left, 0, left + 100, 100] for left, _ in rows]).reshape(-1, 4)
    return Detections(boxes, numpy.array([score for _, score in rows]), numpy.zeros(len(rows)))


class MetricsTest(unittest.TestCase):
    def test_mean_average_precision(self) -> None:
        truth = [squares((0, 1), (200, 1))]
        self.assertEqual(
            mean_average_precision([squares((0, 0.9), (200, 0.8), (0, 0.1))], truth), 1
        )
        false_first = squares((400, 0.9), (0, 0.8), (200, 0.7))
        self.assertAlmostEqual(mean_average_precision([false_first], truth), 2 / 3)
        # An IoU of 0.67 passes four of the ten thresholds.
        self.assertAlmostEqual(mean_average_precision([squares((20, 1), (220, 1))], truth), 0.4)
        self.assertEqual(mean_average_precision([squares()], truth), 0)

    def test_matched_share(self) -> None:
        wanted = squares((0, 0.9), (200, 0.8), (400, 0.7), (600, 0.6))
        found = squares((3, 0.87), (210, 0.8), (400, 0.65))
        self.assertEqual(matched_share([found, squares()], [wanted, squares()]), 1 / 4)

    def test_chart_has_a_point_for_each_time(self) -> None:
        chart = ElementTree.fromstring(line_chart("a < b", "Size", ["0", "5"], {"ours": [0.05, 2]}))
        heights = [float(point.attrib["cy"]) for point in chart.findall("{*}circle")]
        self.assertEqual(len(heights), 2)
        self.assertGreater(heights[0], heights[1])


class BenchmarkTest(DriverCase):
    def benchmark(self, *words: object, status: int = 0) -> dict:
        self.execute(
            *(sys.executable, BENCH / "benchmark.py", "--driver", DRIVER, "--target", "cpu"),
            *("--out", "out", "--work", "work", "--iterations", 1, "--threads", 1, "--no-torch"),
            *words,
            status=status,
        )
        return json.loads((self.folder / "out" / "results.json").read_text())

    def export(self, name: str, expected: float) -> None:
        """A negation of 1, in place of that workload."""
        for number in range(2):
            self.array(f"work/{name}/test_data_set_{number}/input_0", [1])
            self.array(f"work/{name}/test_data_set_{number}/output_0", [expected])
        model = self.model("g (float[1] x) => (float[1] y) { y = Neg(x) }")
        model.rename(self.folder / "work" / name / "model.onnx")

    def test_a_failed_row_does_not_stop_the_others(self) -> None:
        (self.folder / "work" / "resnet50").mkdir(parents=True)
        records = self.benchmark(
            *("--sections", "same-bits", "cpu", "start-up", "--turns", 2),
            *("--workloads", "retinanet_shapes", "resnet50"),
            status=1,
        )
        self.assertIn("cannot read", records["same-bits/resnet50"]["failures"][0])
        shapes = records["cpu/retinanet_shapes"]
        self.assertTrue(shapes["ours"]["passed"])
        self.assertGreater(min(shapes["ours"]["ms"], shapes["onnxruntime"]["ms"]), 0)
        self.assertGreater(records["start-up/retinanet_shapes"]["ours"]["cold_cpu_seconds"], 0)

    def test_a_wrong_result_is_marked(self) -> None:
        self.export("sort", expected=-1)
        self.export("pillars", expected=1)
        self.benchmark(
            "--sections", "irregular", "--workloads", "sort", "pillars", "--perf", status=1
        )
        table = (self.folder / "out" / "results.md").read_text()
        self.assertIn("| 4 million keys | right |", table)
        self.assertIn("| 250,000 points | **DIFFERS** |", table)
        self.assertEqual((self.folder / "out" / "perf.txt").read_text().count("Total time"), 4)

    def test_a_driver_that_hangs_costs_only_its_own_figures(self) -> None:
        self.export("sort", expected=-1)
        hangs = self.folder / "hangs"
        hangs.write_text(f'#!/bin/sh\n[ "$1" = time ] && sleep 600\nexec "{DRIVER}" "$@"\n')
        hangs.chmod(0o755)
        record = self.benchmark(
            *("--sections", "irregular", "--workloads", "sort"),
            *("--other-driver", hangs, "--step-limit", 5),
            status=1,
        )["irregular/sort"]
        self.assertEqual(len(record["ours"]["runs"]), 2)
        self.assertRegex(record["other_failures"][0], "time-sort-other: out of time")


class PublishTest(DriverCase):
    def publish(self, *runs: dict) -> dict[str, str]:
        """Returns the pages of a copy of the manual."""
        (self.folder / "docs").mkdir()
        for name in (*publish.PAGES, publish.STORE):
            shutil.copy(ROOT / name, self.folder / name)
        for number, records in enumerate(runs):
            (self.folder / f"{number}.json").write_text(json.dumps(records))
        files = [f"{number}.json" for number in range(len(runs))]
        self.execute(sys.executable, BENCH / "publish.py", "--root", self.folder, *files)
        return {name: (self.folder / name).read_text() for name in publish.PAGES}

    def record(self, key: str, sizes: int, ms: float, failures: tuple[str, ...] = ()) -> dict:
        stored = json.loads((ROOT / publish.STORE).read_text())[key]
        run = {"median_ms": ms, "kernel_launches": 1, "host_syncs": 0, "device_bytes": 0}
        peers = {"eager tf32": 9, "eager autocast": 8, "compiled": 3}
        new = {
            "sizes": [f"size {number}" for number in range(sizes)],
            "ours": {"passed": True, "runs": [run] * sizes},
            "peers": {name: dict.fromkeys(range(sizes), ms) for name, ms in peers.items()},
            "failures": failures,
        }
        return {key: stored | new}

    def test_the_manual_holds_the_stored_figures(self) -> None:
        for name, page in self.publish().items():
            self.assertEqual(page, (ROOT / name).read_text(), "run tools/bench/publish.py")

    def test_the_last_whole_row_stands_beside_its_strongest_peer(self) -> None:
        key = "models/resnet50"
        pages = self.publish(
            self.record(key, 1, ms=5), self.record(key, 1, ms=6), self.record(key, 1, 7, ("late",))
        )
        self.assertIn("| 6.00 | 3.00 compiled; 8.00 eager autocast |", pages["README.md"])
        self.assertIn(
            "| 6.00 | 3.00 compiled | 0.50 | 8.00 eager autocast |", pages["docs/performance.md"]
        )

    def test_the_chart_has_every_count_of_candidates(self) -> None:
        self.publish(self.record(publish.SELECT, 4, ms=1), self.record(publish.SWEEP, 5, ms=2))
        chart = ElementTree.parse(self.folder / "docs" / "candidates.svg")
        self.assertEqual(len(chart.findall("{*}circle")), 9 * 4)


if __name__ == "__main__":
    unittest.main()
