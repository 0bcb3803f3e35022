// The system's SHA-256, which uses the processor's instructions for it.
#ifdef _WIN32
#include <windows.h>
// This needs windows.h.
#include <bcrypt.h>
#endif

#include <fmt/ranges.h>

#include <array>
#include <fstream>
#include <memory>
#include <vector>

#include "os/env.h"
#include "os/file.h"
#include "os/library.h"

#ifndef _WIN32
// These are the same in OpenSSL 1.1 and 3, and in Android's BoringSSL. Their headers depend on the target.
void* EVP_MD_CTX_new();
void EVP_MD_CTX_free(void* state);
const void* EVP_sha256();
int EVP_DigestInit_ex(void* state, const void* algorithm, void* engine);
int EVP_DigestUpdate(void* state, const void* data, size_t bytes);
int EVP_DigestFinal_ex(void* state, unsigned char* digest, unsigned* bytes);
#endif

namespace hexatile::os {
namespace {

using Digest = std::array<unsigned char, 32>;
using Consumer = std::function<void(char* data, size_t bytes)>;

#ifdef _WIN32

Status hash(const std::function<void(const Consumer&)>& produce, Digest& digest) {
  BCRYPT_ALG_HANDLE algorithm = nullptr;
  BCRYPT_HASH_HANDLE state = nullptr;
  if (BCryptOpenAlgorithmProvider(&algorithm, BCRYPT_SHA256_ALGORITHM, nullptr, 0) != 0 ||
      BCryptCreateHash(algorithm, &state, nullptr, 0, nullptr, 0, 0) != 0) {
    return Status::error("Windows has no SHA-256");
  }
  produce([&](char* data, size_t bytes) { BCryptHashData(state, reinterpret_cast<PUCHAR>(data), bytes, 0); });
  BCryptFinishHash(state, digest.data(), digest.size(), 0);
  BCryptDestroyHash(state);
  BCryptCloseAlgorithmProvider(algorithm, 0);
  return {};
}

#else

Status hash(const std::function<void(const Consumer&)>& produce, Digest& digest) {
  const Result<void*> library = load_first_library(
      {"libcrypto.so.3", "libcrypto.so.1.1", "libcrypto.so", get_env("PREFIX") + "/lib/libcrypto.so"});
  if (!library.ok())
    return Status::error("checking a download needs OpenSSL's libcrypto: {}", library.status().message());
#define EVP(name) HEXATILE_FIND_FUNCTION(*library, EVP_##name)
  const std::unique_ptr<void, void (*)(void*)> state(EVP(MD_CTX_new)(), EVP(MD_CTX_free));
  if (EVP(DigestInit_ex)(state.get(), EVP(sha256)(), nullptr) != 1)
    return Status::error("libcrypto has no SHA-256");
  produce([&](char* data, size_t bytes) { EVP(DigestUpdate)(state.get(), data, bytes); });
  EVP(DigestFinal_ex)(state.get(), digest.data(), nullptr);
#undef EVP
  return {};
}

#endif

}  // namespace

Result<std::string> sha256(const std::filesystem::path& path, const std::function<void(uint64_t)>& progress) {
  std::ifstream file(path, std::ios::binary);
  Digest digest{};
  const Status status = hash(
      [&](const Consumer& consume) {
        std::vector<char> chunk(1 << 20);
        for (uint64_t done = 0; file.read(chunk.data(), std::ssize(chunk)).gcount() > 0;
             progress(done += file.gcount()))
          consume(chunk.data(), file.gcount());
      },
      digest);
  if (!status.ok()) return status;
  if (!file.eof()) return Status::error("cannot read {}", path.string());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace hexatile::os
