#include "flags.hpp"

#include <array>

namespace dg::driver {
namespace {

constexpr auto kFlags = std::to_array<Flag>({
    {kLoad, "--onnx", "", "", "The file must be an ONNX model. By default its contents tell."},
    {kLoad, "--migraphx", "", "", "The file must be a program saved by dynagraph."},
    {kLoad, "--test", "", "", "Use a built-in matrix product in place of a file."},
    {kLoad, "--batch", "", "N",
     "Fix every unknown input dimension at N. For one that has a range: the size of generated inputs."},
    {kLoad, "--input-dim", "", "@NAME N...",
     "Fix an input's shape. For one that has ranges: the shape to generate."},
    {kLoad, "--dyn-input-dim", "", "@NAME SIZES...",
     "A size or a range for each dimension, as \"[{min:1,max:8},3,224,224]\". "
     "One compile serves them all; kernels are chosen for the largest of a range's optimals, as in "
     "\"{min:1,max:8,optimals:[2]}\"."},
    {kLoad, "--default-dyn-dim", "", "RANGE", "The range of every unknown dimension, as \"{min:1,max:8}\"."},
    {kLoad, "--dim-param", "", "@NAME SIZE...", "The size or range of the dimensions with that name."},
    {kLoad, "--trim", "-t", "N", "Drop the last N instructions that `read` prints."},

    {kTarget, "--gpu", "", "", "Run on an NVIDIA or AMD GPU: the default, if there is one."},
    {kTarget, "--cpu", "", "", "Run on the host: the default otherwise."},
    {kTarget, "--ref", "", "",
     "Run on the slow reference interpreter, with no passes and in the model's types."},
    {kTarget, "--sim", "", "", "Run the GPU's kernels on a simulator."},
    {kTarget, "--arch", "", "NAME",
     "As gfx90a or sm_90. With --gpu: compile for it, even if it is not present. With --sim: simulate it."},
    {kTarget, "--device", "", "N", "The number of the GPU (0)."},
    {kTarget, "--threads", "", "N",
     "The threads of the cpu target (one for each core). Others have no use for it."},

    {kCompile, "--fp16", "", "",
     "Give convolutions and matrix products fp16 inputs; they accumulate in fp32."},
    {kCompile, "--bf16", "", "", "The same with bf16."},
    {kCompile, "--keep-fp32", "", "PATTERN...", "Exempt the ONNX nodes whose names match, as \"/head/*\"."},
    {kCompile, "--tf32", "", "",
     "Let a GPU round the inputs of fp32 convolutions and matrix products to TF32."},
    {kCompile, "--int8", "", "", "Give convolutions and matrix products int8 operands. Needs --calibration."},
    {kCompile, "--fp8", "", "", "The same with fp8 (e4m3fn)."},
    {kCompile, "--calibration", "", "DIR",
     "Sample inputs, laid out as for --data, from which --int8 and --fp8 take the activations' ranges."},
    {kCompile, "--exhaustive-tune", "", "", "Have a GPU time every solver."},
    {kCompile, "--disable-fast-math", "", "",
     "With --fp16 or --bf16: keep erf, sigmoid, tanh and division exact where the result is rounded anyway."},
    {kCompile, "--memory-limit", "", "BYTES",
     "The most memory of a GPU that a run may hold, weights included."},
    {kCompile, "--enable-offload-copy", "", "",
     "Count the copies from and to the host in `perf` and `time`. Has nothing to do elsewhere."},
    {kCompile, "--fill0", "", "NAME...", "Generate these inputs as zeros. Has nothing to do in `compile`."},
    {kCompile, "--fill1", "", "NAME...", "The same with ones."},
    {kCompile, "--report", "", "FILE",
     "Write launches, waits, memory and times as JSON. `compile` reports its plan, with no GPU."},

    {kPrint, "--output", "-o", "FILE", "Save the program; with --text or --graphviz, write that instead."},
    {kPrint, "--text", "", "", "Print the IR: the default without --output."},
    {kPrint, "--binary", "", "", "Write a saved program: the default with --output."},
    {kPrint, "--graphviz", "-g", "", "Print the graph for Graphviz's dot."},
    {kPrint, "--brief", "", "", "With --graphviz: show only the operators' names."},

    {kInputs, "--input", "", "NAME=FILE",
     "Read an input from .npy or .pb, or a sequence from .npz; it may repeat. An .npz alone gives inputs by "
     "name. "
     "Others are generated, unless they are optional."},
    {kInputs, "--data", "", "DIR",
     "Read all inputs from DIR/input_K.pb or .npy; or run each DIR/test_data_set_N in turn, on one program."},

    {kRun, "--save-outputs", "", "DIR",
     "Write DIR/output_K.npy, or DIR/test_data_set_N/output_K.npy if --data names a folder of those."},
    {kRun, "--save-inputs", "", "DIR", "Likewise write DIR/input_K.npy, which --data reads."},
    {kRun, "--dump", "", "DIR",
     "Write every intermediate tensor as .npy, and DIR/index.tsv with their ranges."},

    {kVerify, "--reference", "", "NAME",
     "onnxruntime or ref. The default: the outputs in --data, else onnxruntime if it is found, else ref."},
    {kVerify, "--atol", "", "X", "The absolute tolerance of floats (1e-3; 4e-2 in half precision)."},
    {kVerify, "--rtol", "", "X", "The relative tolerance (likewise)."},
    {kVerify, "--rms-tol", "", "X", "Also limit the RMS error, divided by the largest magnitude."},
    {kVerify, "--detections", "", "",
     "Compare rows as a set, and accept the differences that near ties explain."},
    {kVerify, "--min-matched", "", "X",
     "With --detections in half precision: the share of rows that must match or tie (0.9)."},

    {kVerify, "--repeat", "", "N", "Run N times, and fail unless every run gives the same bits."},
    {kVerify, "--locate", "", "", "If the results differ, name the first wrong node and the cause."},
    {kVerify, "--reproducer", "", "DIR",
     "Where --locate writes a small model with the fault (dynagraph-fault)."},
    {kVerify, "--bisect", "-b", "",
     "If the results differ, find the first wrong node and its value for --trim."},
    {kVerify, "--reduce", "-r", "", "Check ever shorter beginnings of the model."},
    {kVerify, "--per-instruction", "-i", "", "Check each node alone, on the reference's values."},

    {kTiming, "--iterations", "-n", "N", "The number of timed runs (100)."},
    {kTime, "--mixed", "", "",
     "Take the data sets in turn in every iteration, as a stream of mixed inputs would."},
    {kPerf, "--trace", "", "FILE", "Write a timeline of the steps for ui.perfetto.dev."},
    {kPerf, "--html", "", "FILE", "Write one page with the timeline, the costliest nodes, sizes and waits."},
    {kSelftest, "--only", "", "ROW...", "Check only these rows of the table."},
    {kSelftest, "--bench", "", "", "Also time a few large operations, beside the device's own rates."},
    {kList, "--list", "-l", "", "List the operators, which is also the default."},

    {kGeneral, "--log-level", "", "LEVEL", "none, error, warn (the default), info, debug or trace."},
    {kGeneral, "--help", "-h", "", "Print this help."},
    {kGeneral, "--version", "-v", "", "Print the version."},
});

}  // namespace

std::span<const Flag> all_flags() { return kFlags; }

}  // namespace dg::driver
