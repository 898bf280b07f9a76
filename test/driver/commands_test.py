"""The commands, their reports and their exit statuses."""

import json
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import unittest

import numpy
import onnx
from driver_case import DRIVER, PICK, ROOT, SHAPES, DriverCase

NEGATE = "g (float[n] x) => (float[n] y) { y = Neg(x) }"


class CommandLineTest(DriverCase):
    def test_ctrl_c_ends_a_run(self) -> None:
        command = [DRIVER, "time", self.model(NEGATE), "--cpu", "-n", "10000000"]
        # A shell's background jobs inherit an ignored SIGINT.
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_DFL))
        driver = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        self.addCleanup(driver.kill)
        with self.assertRaises(subprocess.TimeoutExpired):
            driver.wait(0.5)
        driver.send_signal(signal.SIGINT)
        self.assertEqual(driver.wait(30), -signal.SIGINT)

    def test_every_command_has_help_and_every_flag_is_in_the_docs(self) -> None:
        docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
        commands = re.findall(r"^  ([a-z]+)  ", self.drive(), re.MULTILINE)
        self.assertIn("verify", commands)
        for command in commands:
            text = self.drive(command, "--help")
            self.assertIn(f"Example:\n  dynagraph-driver {command}", text)
            for flag in re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE):
                self.assertTrue(re.search(flag + r"(?![\w-])", docs), f"{flag} is not in docs/")

    def test_every_variable_is_in_the_table_of_switches(self) -> None:
        table = (ROOT / "docs" / "debugging.md").read_text().partition("## Switches")[2]
        names = re.findall(r"^  ([A-Z_]+)=", self.drive(), re.MULTILINE)
        self.assertIn("LOG_LEVEL", names)
        self.assertEqual(set(re.findall(r"`([A-Z_]+)=", table)), set(names))

    def test_a_compile_shows_its_progress_on_a_terminal_only(self) -> None:
        model = self.model("g (float[4] x) => (int64[1, n] y) { y = NonZero(x) }")
        words = ("compile", model, "--sim", "-o", "program.dgp")
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        serial = {"DYNAGRAPH_CACHE_DIR": str(self.folder), "DYNAGRAPH_GPU_COMPILE_PARALLEL": "1"}
        with open(terminal, "wb") as errors:
            command = [DRIVER, *words]
            subprocess.run(
                command, cwd=self.folder, env=os.environ | serial, stderr=errors, check=True
            )
            shown = b""
            while select.select([screen], [], [], 0.2)[0]:
                shown += os.read(screen, 4096)
        self.assertRegex(shown, rb"(?s)Compiling kernels: 1 of \d, about .*\d s left.* +\r$")
        self.drive(*words, env={"DYNAGRAPH_CACHE_DIR": str(self.folder / "other")})
        self.assertEqual(self.errors, "")

    def test_version_and_lists(self) -> None:
        self.assertRegex(self.drive("--version"), r"^dynagraph \d+\.\d+\.\d+\n$")
        self.assertIn("\nNonMaxSuppression\n", self.drive("onnx", "--list"))
        self.assertIn("Default target: ", self.drive("devices"))
        self.assertRegex(
            self.drive("selftest", "--only", "loop"), r"Target: (?s:.*)\| loop .* 0 \|\n"
        )

    def test_selftest_rates_follow_from_its_sizes_and_times(self) -> None:
        shown = self.drive("selftest", "--sim", "--arch", "gfx90a", "--only", "loop", "--bench")
        self.assertRegex(shown, r"\| Pointwise \|.* GB/s \| [\d.]+, its own copy \|")
        row = r"\| Matrix product \| f16\[(\d+), \1\] \| ([\d.]+) \| ([\d.]+) GFLOP/s \| \d+, nom"
        side, ms, rate = map(float, re.findall(row, shown)[0])
        self.assertAlmostEqual(rate, 2 * side**3 / ms / 1e6, delta=rate / 100)

    def test_mistakes_name_their_cause(self) -> None:
        for cause, *words in (
            ("did you mean verify?", "verfy"),
            ("did you mean --fp16?", "run", PICK, "--fp61"),
            ("did you mean 'values'?", "run", PICK, "--fill1", "valeus"),
            ("`read` does not take --fp16", "read", PICK, "--fp16"),
            ("--batch takes N", "run", PICK, "--batch"),
            ("not 'many'", "time", PICK, "-n", "many"),
            ("not '0'", "time", PICK, "-n", "0"),
            ("not 'nan'", "verify", PICK, "--atol", "nan"),
            ("a share from 0 to 1", "verify", PICK, "--min-matched", "90"),
            ("from 1 to 1024", "selftest", "--threads", "1025"),
            ("did you mean 'values'?", "run", PICK, "--input", "valeus=absent.npy"),
            ("takes NAME=FILE", "run", PICK, "--input", "absent.npy"),
            ("--fp16 takes no value", "run", PICK, "--fp16=1"),
            ("do not go together", "run", PICK, "--ref", "--sim"),
            ("--arch needs", "run", PICK, "--ref", "--arch", "gfx90a"),
            ("--keep-fp32 needs", "run", PICK, "--keep-fp32", "*"),
            ("no use for 'other.onnx'", "run", PICK, "other.onnx"),
            ("give the model's file", "run"),
            ("absent.onnx", "run", "absent.onnx"),
            ("not saved by dynagraph", "run", PICK, "--migraphx"),
            ("neither input_0.pb", "run", PICK, "--data", "."),
            ("cannot write", "compile", PICK, "--ref", "-o", "absent/out"),
        ):
            with self.subTest(words):
                self.assert_refused(str(cause), *words)

    def test_paths_may_hold_spaces_and_accents(self) -> None:
        folder = self.folder / "mes modèles, v=2"
        folder.mkdir()
        shutil.copy(PICK, folder / "MODÈLE 1.ONNX")
        numpy.savez(folder / "entrées.npz", at=[1], values=numpy.float32([4, 5]))
        self.drive("compile", folder / "MODÈLE 1.ONNX", "--ref", "-o", folder / "sauvé 1")
        words = (folder / "sauvé 1", "--input", folder / "entrées.npz")
        self.drive(
            "run", *words, "--save-inputs", folder / "jeu 1", "--save-outputs", folder / "jeu 1"
        )
        self.assertEqual(numpy.load(folder / "jeu 1" / "output_1.npy").tolist(), [5])
        self.drive("verify", folder / "sauvé 1", "--data", folder / "jeu 1")

    def test_a_run_with_no_end_or_beyond_memory_is_refused(self) -> None:
        endless = """g (float[1] x) => (float[1] y) <bool always = {1}> {
            y = Loop("", always, x)
              <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] e) {
                d = Identity(c)  e = Neg(a) }> }"""
        huge = (
            "g (float[1] x) => (float[] y) <int64[2] s = {8000000, 8000000}> { y = Expand(x, s) }"
        )
        for graph, cause in (
            (endless, "not ended after 50 iterations"),
            (huge, "out of host memory"),
        ):
            for target in ("--ref", "--cpu"):
                env = {"DYNAGRAPH_MAX_LOOP_ITERATIONS": "50"}
                self.drive("run", self.model(graph), target, status=2, env=env)
                self.assertIn(cause, self.errors)

    def test_file_may_follow_a_list(self) -> None:
        self.assertIn("values: f32[5]", self.drive("params", "--input-dim", "@values", 5, PICK))

    def test_default_target_is_named(self) -> None:
        self.assertIn("c: f32[5, 2]", self.drive("run", "--test"))
        self.assertIn("Target: ", self.errors)


class VerifyTest(DriverCase):
    def test_a_difference_in_any_data_set_is_status_1(self) -> None:
        words = ("verify", self.model(NEGATE), "--ref", "--data", "sets")
        for number, expected in ((2, [-1, -2]), (10, [-1, -2.1])):
            self.array(f"sets/test_data_set_{number}/input_0", [1, 2])
            self.array(f"sets/test_data_set_{number}/output_0", expected)
        report = self.report(*words, status=1)
        self.assertEqual([run["passed"] for run in report["runs"]], [True, False])
        self.assertFalse(report["passed"])
        self.assertIn("passed successfully", self.drive(*words, "--atol", 0.2))
        self.assertIn("FAILED", self.drive(*words, "--atol", 0.2, "--rms-tol", 0.01, status=1))

    def test_detections_of_another_image_fail(self) -> None:
        shutil.copytree(SHAPES / "test_data_set_0", self.folder / "set")
        words = ("verify", SHAPES / "model.onnx", "--ref", "--detections", "--data", "set")
        self.assertEqual(self.report(*words)["matched_share"], 1)
        shutil.copy(SHAPES / "test_data_set_1" / "input_0.pb", self.folder / "set")
        self.assertEqual(self.report(*words, status=1)["matched_share"], 0)

    def test_repeat_is_reported(self) -> None:
        self.assertTrue(self.report("verify", "--test", "--ref", "--repeat", 3)["repeatable"])


class TimingTest(DriverCase):
    def test_perf_keeps_the_lines_that_scripts_read(self) -> None:
        text = self.drive("perf", PICK, "--ref", "--batch", 7, "--fill1", "values", "-n", 3)
        self.assertRegex(
            text, r"Batch size: 7\nRate: [\d.e+]+ inferences/sec\nTotal time: [\d.e-]+ms"
        )
        self.assertRegex(text, r"\d+ms .* Gather 'pick'")
        self.assertRegex(text, r"7 of 7 +Compress")
        self.assertIn("Stage breaks: none", text)

    def test_reports_have_the_fixed_keys(self) -> None:
        keys = {"kernel_launches", "host_syncs", "stages", "device_bytes", "compile_ms"}
        self.assertLessEqual(keys, set(self.report("run", PICK, "--ref")))
        for command in ("perf", "time"):
            report = self.report(command, PICK, "--ref", "-n", 2)
            self.assertLessEqual(keys, set(report))
            self.assertGreater(report["median_ms"], 0)

    def test_mixed_times_each_data_set(self) -> None:
        case = ROOT / "test" / "cases" / "nonzero_mask_select"
        report = self.report("time", case / "model.onnx", "--ref", "--data", case, "--mixed")
        self.assertEqual([run["median_ms"] > 0 for run in report["runs"]], [True] * 3)


class PrintTest(DriverCase):
    def test_fast_math_can_be_turned_off(self) -> None:
        model = self.model("g (float[8, 8] x) => (float[] y) { a = Tanh(x)  y = MatMul(a, x) }")
        words = ("compile", model, "--cpu", "--bf16")
        self.assertIn("approximate", self.drive(*words))
        self.assertNotIn("approximate", self.drive(*words, "--disable-fast-math"))

    def test_trim_drops_instructions(self) -> None:
        model = self.model("g (float[1] x) => (float[1] z) { y = Neg(x) z = Exp(y) }")
        self.assertEqual(self.outputs(model, "--ref", "--fill1", "x", "--trim", 1), [-1])
        self.assert_refused("cannot trim 9", "read", model, "--trim", 9)
        any_rank = self.model("g (float[] x) => (float[] z) { y = Neg(x) z = Exp(y) }")
        self.assert_refused("no instructions to trim", "read", any_rank, "--trim", 1)

    def test_names_stay_text(self) -> None:
        path = self.model(NEGATE)
        model = onnx.load(path)
        name = model.graph.node[0].name = '"]; evil [\\N &lt;\n'
        onnx.save(model, path)
        graph = self.drive("read", path, "--graphviz")
        outside_strings = re.sub(r'"(\\.|[^"\\])*"', "", graph)
        self.assertIn("evil", graph)
        self.assertNotIn("evil", outside_strings)
        self.drive("perf", path, "--ref", "-n", 1, "--trace", "trace.json")
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        self.assertEqual(events[-1]["args"]["nodes"], ["Neg " + name])

    def test_names_that_are_not_utf8_leave_the_output_valid(self) -> None:
        path = self.model("g (float[SIZE] x) => (float[SIZE] NAME) { NAME = Neg(x) }")
        contents = path.read_bytes().replace(b"NAME", b'\xff"\\\xc3').replace(b"SIZE", b"a\n\xf0b")
        path.write_bytes(contents)
        self.drive("read", path, "--graphviz", "-o", "graph.dot")
        self.assertIn(
            'label="\ufffd\\"\\\\\ufffd\\n"', (self.folder / "graph.dot").read_text("utf-8")
        )
        self.drive("perf", path, "--ref", "-n", 1, "--trace", "trace.json")
        events = json.loads((self.folder / "trace.json").read_text("utf-8"))["traceEvents"]
        self.assertEqual(events[-1]["args"]["nodes"], ['Neg \ufffd"\\\ufffd'])


if __name__ == "__main__":
    unittest.main()
