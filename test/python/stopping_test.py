"""Ctrl-C, requests from other threads, and forks."""

import itertools
import multiprocessing
import os
import signal
import tempfile
import threading
import unittest
from pathlib import Path
from unittest import mock

import dynagraph
import numpy
import onnxruntime
from shapes_model import COUNT, compiled_for, model_of

HOST = ["CPUExecutionProvider"]
ENDLESS = {"trips": numpy.int64(2**40), "x": numpy.zeros(2, "f4")}
SHORT = {**ENDLESS, "trips": numpy.int64(3)}
PRODUCT = "g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }"


def after_polls(count=4):
    """A scope that stops only work which asks again and again."""
    polls = itertools.count()
    return dynagraph.stop_scope(lambda: next(polls) >= count)


class StopTest(unittest.TestCase):
    def soon(self, action):
        timer = threading.Timer(0.1, action)
        self.addCleanup(timer.cancel)
        timer.start()

    def test_ctrl_c_stops_a_loop(self):
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.addCleanup(signal.signal, signal.SIGINT, previous)
        for target in ("ref", "cpu", "sim"):
            with self.subTest(target):
                program = compiled_for(target, COUNT)
                with self.assertRaises(KeyboardInterrupt) as caught:
                    self.soon(lambda: os.kill(os.getpid(), signal.SIGINT))
                    program.run(ENDLESS)
                self.assertIsNone(caught.exception.__context__)
                self.assertEqual(program.run(SHORT)[0].tolist(), [3, 3])

    def test_terminate(self):
        session = dynagraph.InferenceSession(model_of(COUNT), providers=HOST)
        for options in (dynagraph.RunOptions(), onnxruntime.RunOptions()):
            self.soon(lambda options=options: setattr(options, "terminate", True))
            for feed in (ENDLESS, SHORT):
                with self.assertRaises(dynagraph.StoppedError):
                    session.run(None, feed, options)
            options.terminate = False
            self.assertEqual(session.run(None, SHORT, options)[0].tolist(), [3, 3])

    def test_a_condition_may_raise_and_an_outer_one_still_counts(self):
        program, polls = compiled_for("ref", COUNT), iter([False])
        with (
            self.assertRaises(IndexError),
            dynagraph.stop_scope(lambda: next(polls, None) is None and [][0]),
            dynagraph.stop_scope(lambda: False),
        ):
            program.run(ENDLESS)

    def test_stops_within_one_operator(self):
        ports = "g (float[1, 512, n, n] x, float[512, 512, 5, 5] w) => (float[] y)"
        convolution = ports + "{ y = Conv<pads = [2, 2, 2, 2]>(x, w) }"
        pool = ports + "{ y = MaxPool<kernel_shape = [255, 255], pads = [127, 127, 127, 127]>(x) }"
        weights = numpy.ones((512, 512, 5, 5), "f4")
        for graph, long, feed, expected in (
            (PRODUCT, 4096, lambda n: {"x": numpy.ones((n, n), "f4")}, 2),
            (
                convolution,
                128,
                lambda n: {"x": numpy.ones((1, 512, n, n), "f4"), "w": weights},
                2048,
            ),
            (pool, 256, lambda n: {"x": numpy.ones((1, 512, n, n), "f4"), "w": weights}, 1),
        ):
            for target in ("ref", "cpu", "sim"):
                with self.subTest(graph, target=target):
                    program = compiled_for(target, graph, threads=2)
                    size = long // 4 if target != "cpu" else long
                    with self.assertRaises(dynagraph.StoppedError), after_polls():
                        program.run(feed(size))
                    self.assertEqual(set(program.run(feed(2))[0].tolist()), {expected})

    def test_stops_a_compile_whose_compiler_does_not_answer(self):
        with tempfile.TemporaryDirectory() as folder:
            compiler, gate = Path(folder) / "c++", Path(folder) / "gate"
            compiler.write_text(f"""#!/bin/sh
                while [ "$1" != --version ] && [ -e {gate} ]; do sleep 0.05; done
                exec c++ "$@"\n""")
            compiler.chmod(0o755)
            gate.touch()
            switches = {"DYNAGRAPH_SIM_COMPILER": str(compiler), "DYNAGRAPH_CACHE_DIR": folder}
            with mock.patch.dict(os.environ, switches):
                # No other test opens this one, so it reads the switch.
                target = dynagraph.get_target("sim:gfx1030")
                program = dynagraph.parse_onnx(model_of(COUNT))
                with self.assertRaises(dynagraph.StoppedError), after_polls():
                    program.compile(target)
                self.assertFalse(program.is_compiled())
                gate.unlink()
                program.compile(target)
        self.assertEqual(program.run(SHORT)[0].tolist(), [3, 3])

    def test_work_that_is_cut_for_stopping_gives_the_same_results(self):
        random = numpy.random.default_rng(0)
        for node, x, w in (
            ("MatMul", (1031, 2100), (2100, 2100)),
            (
                "Conv<pads = [3, 1, 2, 0], strides = [2, 1], dilations = [2, 1]>",
                (1, 256, 171, 96),
                (256, 256, 3, 3),
            ),
            ("Conv", (3, 256, 56, 56), (256, 256, 3, 3)),
            (
                "ConvTranspose<pads = [1, 0, 2, 1], strides = [2, 1]>",
                (1, 256, 45, 96),
                (256, 256, 3, 3),
            ),
        ):
            with self.subTest(node):
                graph = (
                    f"g (float{list(x)} x, float{list(w)} w) => (float[] y) {{ y = {node}(x, w) }}"
                )
                # Small whole numbers, whose sums are exact in any order.
                feed = {
                    "x": random.integers(-2, 3, x).astype("f4"),
                    "w": random.integers(-2, 3, w).astype("f4"),
                }
                expected = onnxruntime.InferenceSession(model_of(graph), providers=HOST).run(
                    None, feed
                )
                actual = compiled_for("cpu", graph, threads=1).run(feed)
                numpy.testing.assert_array_equal(actual[0].numpy(), expected[0])


def square_of_ones(program):
    return float(program.run({"x": numpy.ones((300, 300), "f4")})[0].numpy().mean())


def in_a_child(inherit):
    return square_of_ones(ForkTest.program if inherit else compiled_for("cpu", PRODUCT, threads=2))


class ForkTest(unittest.TestCase):
    def test_both_sides_go_on_after_a_run_on_several_threads(self):
        ForkTest.program = compiled_for("cpu", PRODUCT, threads=2)
        for inherit in (False, True):
            self.assertEqual(square_of_ones(self.program), 300)
            with multiprocessing.get_context("fork").Pool(1) as pool:
                self.assertEqual(pool.apply_async(in_a_child, [inherit]).get(60), 300)


if __name__ == "__main__":
    unittest.main()
