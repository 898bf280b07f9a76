"""The benchmark command and its measures of accuracy. No time is judged here."""

import json
import sys
import unittest
from xml.etree import ElementTree

import numpy
from driver_case import DRIVER, ROOT, DriverCase

BENCH = ROOT / "tools" / "bench"
sys.path.insert(0, str(BENCH))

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
        chart = ElementTree.fromstring(line_chart("a < b", ["0", "5"], {"ours": [0.05, 2]}))
        heights = [float(point.attrib["cy"]) for point in chart.findall("{*}circle")]
        self.assertEqual(len(heights), 2)
        self.assertGreater(heights[0], heights[1])


class BenchmarkTest(DriverCase):
    def test_a_failed_row_does_not_stop_the_others(self) -> None:
        (self.folder / "work" / "resnet50").mkdir(parents=True)
        self.execute(
            *(sys.executable, BENCH / "benchmark.py", "--driver", DRIVER, "--target", "ref"),
            *("--out", "out", "--work", "work", "--sections", "same-bits", "cpu"),
            *("--workloads", "retinanet_shapes", "resnet50", "--iterations", 1, "--threads", 1),
            *("--turns", 2),
            status=1,
        )
        results = json.loads((self.folder / "out" / "results.json").read_text())
        self.assertIn("cannot read", results["tables"][0]["rows"][0][-1])
        name, outputs, ours, theirs, *_ = results["tables"][1]["rows"][0]
        self.assertEqual((name, outputs), ("`retinanet_shapes`", "right"))
        self.assertGreater(min(float(ours), float(theirs)), 0)


if __name__ == "__main__":
    unittest.main()
