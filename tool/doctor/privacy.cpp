#include "tool/doctor/privacy.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>

#include "os/process.h"
#include "tool/text.h"

namespace hexatile::tool::doctor {
namespace {

namespace fs = std::filesystem;

// Lower case with forward slashes, because Windows ignores both differences. The length is unchanged.
std::string normalised(std::string_view text) {
  std::string plain = lower_case(text);
  std::ranges::replace(plain, '\\', '/');
  return plain;
}

bool is_system_path(std::string_view path) {
  const std::string plain = normalised(path) + "/";
  return std::ranges::any_of(std::array{"/vendor/", "/system/", "/dsp/", "/dev/", "/sys/", "/proc/", "/lib/",
                                        "/usr/lib/", "c:/windows/"},
                             [&](const char* root) { return plain.starts_with(root); });
}

bool is_word_letter(const std::string& text, size_t at) {
  return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
}

void replace_word(std::string& text, std::string_view word, std::string_view replacement) {
  const std::string sought = normalised(word);
  for (size_t at = 0; sought.size() > 1 && (at = normalised(text).find(sought, at)) != std::string::npos;
       ++at) {
    if (is_word_letter(text, at - 1) || is_word_letter(text, at + sought.size())) continue;
    text.replace(at, sought.size(), replacement);
    at += replacement.size() - 1;
  }
}

// Folders that the environment names, longest first. They are replaced whole, because they may hold spaces.
std::vector<std::string> known_folders() {
  std::error_code ignored;
  std::vector<fs::path> folders = search_path();
  folders.push_back(fs::current_path(ignored));
  for (const char* name : {"HOME", "USERPROFILE", "HEXATILE_LLAMA_DIR"})
    folders.emplace_back(os::get_env(name));
  for (const auto& [name, separator] :
       {std::pair{"DSP_LIBRARY_PATH", ";"}, {"ADSP_LIBRARY_PATH", ";"}, {"LD_LIBRARY_PATH", ":"}}) {
    const std::string list = os::get_env(name);
    for (const std::string_view folder : split(list, separator)) folders.emplace_back(folder);
  }
  std::vector<std::string> texts;
  for (const fs::path& folder : folders) {
    if (!is_system_path(folder.string()) && folder.relative_path().has_parent_path())
      texts.push_back(folder.string());
  }
  std::ranges::sort(texts, std::greater{}, &std::string::size);
  return texts;
}

// A path starts with a slash, a drive letter or the "<folder>" of an earlier replacement.
void replace_other_paths(std::string& text) {
  constexpr std::string_view kFolder = "<folder>";
  constexpr std::string_view kEnds = " ;,:'\"()\n";
  for (size_t at = 0; at < text.size(); ++at) {
    if (at != 0 && kEnds.find(text[at - 1]) == std::string::npos && text[at - 1] != '=') continue;
    const std::string start = normalised(text.substr(at, kFolder.size()));
    const bool has_drive = start.size() > 2 && start.substr(1, 2) == ":/";
    if (start[0] != '/' && !has_drive && start != kFolder) continue;
    const std::string path = text.substr(at, text.find_first_of(kEnds, at + 2) - at);
    std::string kept = is_system_path(path) ? path : std::string(kFolder);
    // A library's file name is kept, because it tells which one failed to load.
    const std::string file = path.substr(normalised(path).rfind('/') + 1);
    if (kept != path && (file.find(".so") != std::string::npos || file.ends_with(".dll"))) kept += "/" + file;
    text.replace(at, path.size(), kept);
    at += kept.size();
  }
}

}  // namespace

std::string anonymised(std::string text) {
  const std::string installation = os::executable_path().parent_path().parent_path().string();
  // Folders inside the installation are left for the "<installation>" replacement.
  for (const std::string& folder : known_folders()) {
    if (folder.size() > installation.size() && !folder.starts_with(installation))
      replace_word(text, folder, "<folder>");
  }
  replace_word(text, installation, "<installation>");
  for (const std::string& folder : known_folders()) replace_word(text, folder, "<folder>");
  replace_other_paths(text);

  std::string host;
  std::getline(std::ifstream("/proc/sys/kernel/hostname"), host);
  for (const std::string& name : {host, os::get_env("HOSTNAME"), os::get_env("COMPUTERNAME")})
    replace_word(text, name, "<host>");
  for (const char* name : {"USER", "LOGNAME", "USERNAME"}) replace_word(text, os::get_env(name), "<user>");
  return text;
}

}  // namespace hexatile::tool::doctor
