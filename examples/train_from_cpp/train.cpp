// Trains the exported classifier, and saves it. Usage: train [epochs] [file to save]

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "step.h"

namespace {

constexpr std::size_t batch = 64, pixels = 64;  // as step.h documents

struct Digit {
    std::int64_t label;
    std::array<float, pixels> image;
};

std::vector<Digit> read_digits(const std::string& path) {
    std::ifstream file(path);
    std::vector<Digit> digits;
    for (Digit digit; file >> digit.label;) {
        for (float& pixel : digit.image) file >> pixel;
        if (file) digits.push_back(digit);
    }
    if (digits.size() < batch) throw std::runtime_error("cannot read the digits in " + path);
    return digits;
}

void check(int code) {
    if (code != 0) throw std::runtime_error(step_message(code));
}

// Returns the mean loss.
float train_one_epoch(step_state* state, const std::vector<Digit>& digits) {
    std::array<float, batch * pixels> images;
    std::array<std::int64_t, batch> labels;
    const std::size_t steps = digits.size() / batch;
    float total = 0;
    for (std::size_t step = 0; step < steps; step++) {
        for (std::size_t row = 0; row < batch; row++) {
            const Digit& digit = digits[step * batch + row];
            std::copy(digit.image.begin(), digit.image.end(), &images[row * pixels]);
            labels[row] = digit.label;
        }
        float loss;
        check(step_run(state, images.data(), labels.data(), &loss));
        total += loss;
    }
    return total / steps;
}

}  // namespace

int main(int argc, char** argv) try {
    const int epochs = argc > 1 ? std::stoi(argv[1]) : 30;
    const char* path = argc > 2 ? argv[2] : "trained.safetensors";

    std::unique_ptr<step_state, decltype(&step_destroy)> state(step_create(), step_destroy);
    if (!state) {
        throw std::runtime_error(
            "this processor lacks the instructions of the export (valgrind lacks AVX-512): "
            "run export.py with --target avx2");
    }
    std::vector<Digit> digits = read_digits(DIGITS_FILE);
    std::mt19937 random(0);
    for (int epoch = 1; epoch <= epochs; epoch++) {
        std::shuffle(digits.begin(), digits.end(), random);
        const float loss = train_one_epoch(state.get(), digits);
        if (epoch == 1 || epoch % 5 == 0) std::printf("epoch %2d  loss %.4f\n", epoch, loss);
    }
    check(step_save(state.get(), path));
    std::printf("saved %s\n", path);
} catch (const std::exception& error) {
    std::fprintf(stderr, "train: %s\n", error.what());
    return 1;
}
