// detect MODEL IMAGE OUT.png: runs a detector, prints what it finds and draws the boxes.
//
// The model takes one RGB image in [0, 1] as [1, 3, height, width], and gives "boxes", "scores" and "labels".
// A labels.txt beside it names the classes.
#include <stb_image.h>
#include <stb_image_resize.h>
#include <stb_image_write.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <dynagraph/dynagraph.hpp>
#include <filesystem>
#include <fstream>

namespace {

constexpr int kChannels = 3;
// Rows with a lower score are printed, but not drawn.
constexpr float kLeastScoreDrawn = 0.3F;

struct Image {
  int width = 0;
  int height = 0;
  std::vector<unsigned char> pixels;  // RGB, row by row
};

Image read_image(const std::string& path) {
  Image image;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load(path.c_str(), &image.width, &image.height, nullptr, kChannels), stbi_image_free);
  if (!pixels) throw std::runtime_error("cannot read the image '" + path + "': " + stbi_failure_reason());
  image.pixels.assign(pixels.get(), pixels.get() + (size_t{kChannels} * image.width * image.height));
  return image;
}

// The image at the size nearest to its own that the model takes.
Image fitted(const Image& image, const dynagraph::shape& input) {
  const dynagraph::dynamic_dimensions sizes = input.dyn_dims();
  if (sizes.size() != 4) throw std::runtime_error("the model's input is not [1, 3, height, width]");
  Image resized;
  resized.height = static_cast<int>(std::clamp<size_t>(image.height, sizes[2].min, sizes[2].max));
  resized.width = static_cast<int>(std::clamp<size_t>(image.width, sizes[3].min, sizes[3].max));
  if (resized.width == image.width && resized.height == image.height) return image;
  resized.pixels.resize(size_t{kChannels} * resized.width * resized.height);
  stbir_resize_uint8(image.pixels.data(), image.width, image.height, 0, resized.pixels.data(), resized.width,
                     resized.height, 0, kChannels);
  return resized;
}

dynagraph::argument to_planes(const Image& image) {
  const size_t height = image.height;
  const size_t width = image.width;
  dynagraph::argument planes(dynagraph::shape(dynagraph_shape_float_type, {1, kChannels, height, width}));
  auto* values = reinterpret_cast<float*>(planes.data());
  for (size_t i = 0; i < image.pixels.size(); ++i) {
    values[(i % kChannels * height * width) + (i / kChannels)] = static_cast<float>(image.pixels[i]) / 255;
  }
  return planes;
}

void draw_box(Image& image, const std::array<float, 4>& box) {
  const auto pixel = [](float position, int size) {
    return static_cast<int>(std::fmin(std::fmax(position, 0), size - 1));
  };
  const int left = pixel(box[0], image.width);
  const int top = pixel(box[1], image.height);
  const int right = pixel(box[2], image.width);
  const int bottom = pixel(box[3], image.height);
  const int stroke = 1 + (image.width / 400);
  for (int y = top; y <= bottom; ++y) {
    for (int x = left; x <= right; ++x) {
      if (std::min({x - left, right - x, y - top, bottom - y}) >= stroke) continue;
      std::fill_n(&image.pixels[((static_cast<size_t>(y) * image.width) + x) * kChannels], kChannels, 255);
    }
  }
}

std::vector<std::string> read_class_names(const std::filesystem::path& model) {
  std::ifstream file(model.parent_path() / "labels.txt");
  std::vector<std::string> names;
  for (std::string name; std::getline(file, name);) names.push_back(name);
  return names;
}

void detect(const std::string& model_path, const std::string& image_path, const std::string& out_path) {
  Image image = read_image(image_path);

  dynagraph::program program = dynagraph::parse_onnx(model_path);
  const dynagraph::target target("auto");
  program.compile(target);
  const dynagraph::program_parameter_shapes inputs = program.get_parameter_shapes();
  const Image seen = fitted(image, inputs.front());
  const dynagraph::arguments outputs = program.eval({{inputs.names().front(), to_planes(seen)}});

  // The outputs have one row for each detection, and no padding.
  const std::vector<float> boxes = outputs["boxes"].as_vector<float>();
  const std::vector<float> scores = outputs["scores"].as_vector<float>();
  const std::vector<int64_t> labels = outputs["labels"].as_vector<int64_t>();
  const std::vector<std::string> names = read_class_names(model_path);
  const float x_scale = static_cast<float>(image.width) / static_cast<float>(seen.width);
  const float y_scale = static_cast<float>(image.height) / static_cast<float>(seen.height);

  std::printf("%zu detections on %s\n", scores.size(), target.description().c_str());
  for (size_t row = 0; row < scores.size(); ++row) {
    const std::array<float, 4> box = {boxes.at(4 * row) * x_scale, boxes.at((4 * row) + 1) * y_scale,
                                      boxes.at((4 * row) + 2) * x_scale, boxes.at((4 * row) + 3) * y_scale};
    const size_t label = labels.at(row);
    const std::string name = label < names.size() ? names[label] : std::to_string(label);
    std::printf("%-10s %.3f  [%.1f, %.1f, %.1f, %.1f]\n", name.c_str(), scores[row], box[0], box[1], box[2],
                box[3]);
    if (scores[row] >= kLeastScoreDrawn) draw_box(image, box);
  }
  if (stbi_write_png(out_path.c_str(), image.width, image.height, kChannels, image.pixels.data(), 0) == 0) {
    throw std::runtime_error("cannot write '" + out_path + "'");
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 4) throw std::runtime_error("usage: detect MODEL IMAGE OUT.png");
    detect(argv[1], argv[2], argv[3]);
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "detect: %s\n", failure.what());
    return 2;
  }
}
