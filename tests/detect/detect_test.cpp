#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <fstream>
#include <set>

#include "tool/detect/catalog.h"
#include "tool/detect/file_tree.h"
#include "tool/detect/registry.h"
#include "tool/text.h"

namespace hexatile::tool::detect {
namespace {

namespace fs = std::filesystem;

TEST(ChipTable, KnowsChipsByEachKindOfName) {
  for (const auto& [name, version, part] : {std::tuple{"SM8650", 75U, "SM8650"},
                                            {"SM8635P", 73, "SM8635P"},
                                            {" sm8750-ac\r\n", 79, "SM8750"},
                                            {"qcom,kaanapali", 81, "SM8850"},
                                            {"qcom,glymur", 81, "SC8480XP"},
                                            {"qcom,sa8295p-adp", 68, "SA8295P"},
                                            {"X1E-78-100", 73, "X1E78100"},
                                            {"X1-26-100", 73, "X126100"},
                                            {"X2E96100", 81, "X2E96100"},
                                            {"QCS8300", 75, "QCS8300"}}) {
    ASSERT_NE(find_soc(name), nullptr) << name;
    EXPECT_EQ(find_soc(name)->version.value, version) << name;
    EXPECT_EQ(part_number(name), part);
  }
  for (const char* name :
       {"", "p", "-", "qcom,", "SM865", "SM86500", "sun", "pineapple", "Snapdragon", "X3E80100"}) {
    EXPECT_EQ(find_soc(name), nullptr) << name;
  }
}

TEST(ChipTable, NoRowHidesAnother) {
  for (const Soc& soc : soc_table()) {
    for (const std::string_view name : split(soc.names, " ")) EXPECT_EQ(find_soc(name), &soc) << name;
  }
}

TEST(ChipTable, HasEveryRealChipThatTheSimulatorHas) {
  for (const Chip& chip : kChips) {
    if (chip.title.starts_with("an imagined")) continue;
    ASSERT_NE(find_soc(chip.name), nullptr) << chip.name;
    EXPECT_EQ(find_soc(chip.name)->profile, &chip);
  }
}

TEST(Catalog, BuiltInIdsSayWhatTheyHold) {
  std::set<std::string> ours;
  for (const Runtime& runtime : built_in_catalog()) {
    EXPECT_EQ(runtime.id, runtime.platform + "-" + runtime.backend + "-" + runtime.arch);
    if (runtime.backend == "hexagon") ours.insert(runtime.id);
  }
  EXPECT_THAT(ours,
              testing::ElementsAre("android-hexagon-arm64", "linux-hexagon-arm64", "windows-hexagon-arm64"));
}

constexpr std::string_view kExport = R"(Windows Registry Editor Version 5.00
[HKEY_LOCAL_MACHINE\SYSTEM\ControlSet001\Services\QCNSPMCDM]
"ImagePath"=hex(2):5c,00,\
  e9,00,00,00
"start"=dword:0000001a
"FriendlyName" = "a \"b\" \\ c"
"Secret"="not wanted"
)";

TEST(Registry, ReadsAnExportAndItsOwn) {
  Registry first;
  Registry second;
  ASSERT_TRUE(first.import(kExport).ok());
  ASSERT_TRUE(second.import(first.exported()).ok());
  for (const Registry& registry : {first, second}) {
    EXPECT_EQ(registry.get(kServiceKey, "ImagePath"), "\\\xC3\xA9");
    EXPECT_EQ(registry.get(kServiceKey, "Start"), "26");
    EXPECT_EQ(registry.get(kServiceKey, "FriendlyName"), R"(a "b" \ c)");
    EXPECT_EQ(registry.get(kServiceKey, "Secret"), "");
  }
}

TEST(Registry, TakesAnExportCutAnywhere) {
  for (size_t length = kExport.find('\n'); length < kExport.size(); ++length) {
    const std::vector<char> exact(kExport.begin(), kExport.begin() + length);  // so that ASan sees its end
    EXPECT_TRUE(Registry().import({exact.data(), exact.size()}).ok()) << length;
  }
}

class Tree : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "probe-XXXXXX";
    outside_ = mkdtemp(name.data());
    root_ = outside_ / "root";
    fs::create_directories(root_ / "a");
    std::ofstream(outside_ / "file") << "outside";
    std::ofstream(root_ / "file") << "inside";
  }
  void TearDown() override { fs::remove_all(outside_); }

  std::string read_link_to(const fs::path& target) {
    fs::remove(root_ / "a/link");
    fs::create_symlink(target, root_ / "a/link");
    return FileTree(root_).read("/a/link");
  }

  fs::path outside_;
  fs::path root_;
};

TEST_F(Tree, LinksLeadWhereTheyWouldOnTheDevice) {
  EXPECT_EQ(read_link_to("../file"), "inside");
  EXPECT_EQ(read_link_to("/file"), "inside");
  EXPECT_EQ(read_link_to("../../file"), "inside");
  EXPECT_EQ(read_link_to("/../file"), "inside");
  EXPECT_EQ(read_link_to(outside_ / "file"), "");
  EXPECT_EQ(read_link_to("link"), "");
  fs::create_directory_symlink(outside_, root_ / "folder");
  EXPECT_THAT(FileTree(root_).find("/folder/*"), testing::IsEmpty());
}

TEST_F(Tree, APipeIsFoundButNotOpened) {
  ASSERT_EQ(mkfifo((root_ / "pipe").c_str(), 0644), 0);
  FileTree tree(root_);
  EXPECT_EQ(tree.find_first({"/nothing", "/PI*"}), "/pipe");
  EXPECT_EQ(tree.read("/pipe"), "");
}

}  // namespace
}  // namespace hexatile::tool::detect
