#pragma once

#include "tool/detect/file_tree.h"
#include "tool/detect/hardware.h"

namespace hexatile::detect {

struct Hindrance {
  Obstacle obstacle = Obstacle::kNone;
  std::string problem;
  std::string fix;
};

// What a system's files, properties and registry say, before any driver is asked.
struct Survey {
  FileTree files;
  Hardware hardware;
  bool has_dsp = false;  // the system shows a compute DSP, whatever its state
  Hindrance device;      // the first thing that keeps the driver from the DSP
  Hindrance library;     // set if the driver's library is not in its usual places

  void note(std::string_view topic, std::string_view source, std::string_view finding);
  // True if `name` is in the chip table. Otherwise the first name is kept until a known one comes.
  bool name_chip(std::string_view source, std::string_view name);
  void hinder(Obstacle obstacle, std::string problem, std::string fix);
};

// These two return false for a tree that is another system's.
bool survey_android(Survey& survey);
Result<bool> survey_windows(Survey& survey);
void survey_linux(Survey& survey);

// The parts that Android and Linux share.
void survey_cpuinfo(Survey& survey);
void survey_kernel_chip_names(Survey& survey);
void survey_remote_processors(Survey& survey);
struct Nodes {
  std::string first;  // empty if the compute DSP has none
  bool is_denied = true;
};
Nodes survey_nodes(Survey& survey);

}  // namespace hexatile::detect
