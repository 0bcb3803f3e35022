#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <vector>

#include "kernels/kernels.h"
#include "kernels/matmul.h"

namespace hexatile::kernels {
namespace {

TEST(LongTiles, LeaveOutTheTilesOfChannelsThatDwarfTheRestInMostTokens) {
  constexpr uint32_t kInputs = 2 * tiles::kSliceInputs + 3 * tiles::kTileInputs;
  std::mt19937 random{3};  // NOLINT(bugprone-random-generator-seed): repeatable on purpose
  std::normal_distribution<float> normal;
  std::vector<std::vector<float>> tokens(kOutlierSamples, std::vector<float>(kInputs));
  std::vector<const float*> values;
  for (std::vector<float>& token : tokens) {
    const float size = std::ldexp(1.0F, 4 * static_cast<int>(values.size()) - 32);
    for (float& value : token) value = size * normal(random);
    token[37] = -40 * size;
    token[kInputs - 1] = 40 * size;
    values.push_back(token.data());
  }
  tokens[0][300] = tokens[0][37] / 2;  // one token does not make an outlier
  tokens[1][400] = NAN;
  tokens[2][410] = INFINITY;
  std::ranges::fill(tokens[3], 0.0F);

  for (const Kernels* set : cpu_kernel_sets()) {
    const auto choose = (*set->matmul)[Type::kQ4_0].choose_long_tiles;
    if (choose == nullptr) continue;
    std::array<uint8_t, 4> chosen = {0x55, 0x55, 0x55, 0x55};
    choose({values.data(), kOutlierSamples, kInputs}, chosen.data());
    EXPECT_THAT(chosen, testing::ElementsAre(0xFD, 0xFF, 0x03, 0x55)) << set->name;
  }
}

}  // namespace
}  // namespace hexatile::kernels
