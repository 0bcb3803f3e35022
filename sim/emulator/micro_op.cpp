#include "sim/emulator/micro_op.h"

#include <unordered_map>

namespace hexatile::sim::emulator {
namespace {

std::unordered_map<std::string, Semantics> forms;

}  // namespace

void define(const std::string& form, Semantics semantics) { forms[form] = semantics; }

const Semantics* find_semantics(const std::string& form) {
  if (forms.empty()) {
    for (const auto add : {define_scalar_forms, define_packed_forms, define_fixed_point_forms,
                           define_scalar_float_forms, define_memory_forms, define_control_forms,
                           define_vector_forms, define_vector_float_forms, define_hmx_forms})
      add();
  }
  const auto found = forms.find(form);
  return found != forms.end() ? &found->second : nullptr;
}

}  // namespace hexatile::sim::emulator
