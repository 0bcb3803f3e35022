#include "os/file.h"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <windows.h>
#else
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>

#include "base/sizes.h"

namespace hexatile::os {

namespace fs = std::filesystem;

std::optional<std::string> utf16_to_utf8(std::string_view bytes, bool big_endian) try {
  std::u16string units(bytes.size() / 2, 0);
  for (size_t i = 0; i < units.size(); ++i) {
    units[i] = static_cast<uint8_t>(bytes[2 * i + big_endian]) |
               static_cast<uint8_t>(bytes[2 * i + !big_endian]) << 8;
  }
  return to_utf8(units);
} catch (const std::exception&) {
  return std::nullopt;
}

Result<std::string> read_text(const fs::path& path, uint32_t limit_mib) {
  if (std::error_code ignored; fs::is_directory(path, ignored))
    return Status::error("cannot read {}: it is a folder", path.string());
  std::ifstream opened(path, std::ios::binary);
  if (!opened && !path.empty())
    return Status::error("cannot read {}: {}", path.string(), std::strerror(errno));
#ifdef _WIN32
  if (path.empty()) _setmode(_fileno(stdin), _O_BINARY);
#endif
  std::istream& file = path.empty() ? std::cin : opened;
  const std::string name = path.empty() ? "standard input" : path.string();
  // Pipes and files in /proc have no size, so this reads to the end.
  std::string text;
  for (std::array<char, 16384> chunk{}; file.read(chunk.data(), chunk.size()).gcount() > 0;) {
    text.append(chunk.data(), file.gcount());
    if (text.size() > limit_mib * kMiB)
      return Status::error("{} is larger than the limit of {} MiB", name, limit_mib);
  }
  if (text.starts_with("\xEF\xBB\xBF")) return text.substr(3);
  if (!text.starts_with("\xFE\xFF") && !text.starts_with("\xFF\xFE")) return text;
  if (auto decoded = utf16_to_utf8(std::string_view(text).substr(2), text[0] == '\xFE')) return *decoded;
  return Status::error("{} has the byte-order mark of UTF-16, but is not valid UTF-16", name);
}

Status extend_sparse(const fs::path& path, uint64_t bytes) {
#ifdef _WIN32
  HANDLE file = CreateFileW(path.c_str(), GENERIC_WRITE, 0, nullptr, OPEN_EXISTING, 0, nullptr);
  DWORD unused = 0;
  DeviceIoControl(file, FSCTL_SET_SPARSE, nullptr, 0, nullptr, 0, &unused, nullptr);
  CloseHandle(file);
#endif
  std::error_code error;
  fs::resize_file(path, bytes, error);
  return error ? Status::error("cannot write {}: {}", path.string(), error.message()) : Status{};
}

Status move_file(const fs::path& from, const fs::path& to) {
  std::FILE* file = std::fopen(from.string().c_str(), "r+b");
  if (file == nullptr) return Status::error("cannot open {}: {}", from.string(), std::strerror(errno));
#ifdef _WIN32
  const int synced = _commit(_fileno(file));
#else
  const int synced = fsync(fileno(file));
#endif
  std::error_code error(synced == 0 || errno == EINVAL ? 0 : errno, std::generic_category());
  std::fclose(file);
  if (!error) fs::rename(from, to, error);
  return error ? Status::error("cannot write {}: {}", to.string(), error.message()) : Status{};
}

Result<FileLock> FileLock::acquire(const fs::path& path, bool wait) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  FileLock lock;
  lock.file_.reset(std::fopen(path.string().c_str(), "a"));
  if (!lock.file_) return Status::error("cannot write {}: {}", path.string(), std::strerror(errno));
#ifdef _WIN32
  OVERLAPPED first_byte{};
  const bool busy =
      LockFileEx(reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(lock.file_.get()))),
                 LOCKFILE_EXCLUSIVE_LOCK | (wait ? 0 : LOCKFILE_FAIL_IMMEDIATELY), 0, 1, 0, &first_byte) == 0;
#else
  // On a file system without locks, flock fails with another error, and the work goes on unlocked.
  const bool busy =
      flock(fileno(lock.file_.get()), LOCK_EX | (wait ? 0 : LOCK_NB)) != 0 && errno == EWOULDBLOCK;
  // Some versions of filelock delete the file on release, and a lock on a deleted file excludes nobody.
  if (struct stat info{}; !busy && fstat(fileno(lock.file_.get()), &info) == 0 && info.st_nlink == 0)
    return acquire(path, wait);
#endif
  if (busy) return Status::error(Status::Code::kBusy, "{} is locked", path.string());
  return lock;
}

}  // namespace hexatile::os
