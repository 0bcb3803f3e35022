#include "sim/emulator/lowering.h"

#include <algorithm>
#include <map>

namespace hexatile::sim::emulator {
namespace {

constexpr Operand kSp{Kind::kRegister, kStackPointer};
constexpr Operand kFp{Kind::kRegister, kFramePointer};
constexpr Operand kLr{Kind::kRegister, kLinkRegister};
constexpr Operand kFrameRecord{Kind::kPair, kFramePointer};
constexpr Operand kKey{Kind::kRegister, kFrameKey};

std::string letter(Kind kind) { return {static_cast<char>(kind)}; }

// "R=name(R,R)" for `arity` operands of one kind.
std::string uniform_form(Kind kind, const std::string& name, int arity) {
  return letter(kind) + "=" + name + "(" + letter(kind) + (arity == 2 ? "," + letter(kind) : "") + ")";
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

// As in an intrinsic's name: Vuh, Qn, I.
std::string typed_letter(const Term& term) {
  return letter(term.kind) + term.type + (term.prefix == '!' ? "n" : "");
}

bool is_memory(const Term& term) { return term.name.starts_with("mem") || term.name.starts_with("vmem"); }

}  // namespace

const char* name_of_accumulation(char accumulation) {
  static const std::map<char, const char*> kNames{
      {'+', "add"}, {'-', "sub"}, {'&', "and"}, {'|', "or"}, {'^', "xor"}};
  return kNames.at(accumulation);
}

Operand Lowering::temporary(Kind kind) {
  Operand result{.kind = kind, .is_new = true};
  uint8_t& next = result.is_vector() ? vector_temporaries_ : scalar_temporaries_;
  result.slot = next;
  next += 2;
  return result;
}

bool Lowering::try_emit(const std::string& form, const std::optional<Operand>& target,
                        const Operands& sources, uint8_t timing) {
  const Semantics* semantics = find_semantics(form);
  if (semantics != nullptr)
    instruction_.operations.push_back(
        {semantics, target, sources, static_cast<uint8_t>(semantics->timing | timing)});
  return semantics != nullptr;
}

void Lowering::emit(const std::string& form, const std::optional<Operand>& target, const Operands& sources,
                    uint8_t timing) {
  failed_ |= !try_emit(form, target, sources, timing);
}

Operand Lowering::emit_temporary(const std::string& form, Kind kind, const Operands& sources) {
  const Operand result = temporary(kind);
  emit(form, result, sources);
  return result;
}

Operand Lowering::source(const Term& term, bool selects_halves) {
  if (term.kind == Kind::kImmediate) return immediate(term.value);
  failed_ |= term.is_call();
  const Operand named = register_of(term);
  if (term.reversed) return emit_temporary("W_reverse_W", term.kind, {named});
  if (term.is_vector()) return named;
  if (term.prefix != 0) return emit_temporary(uniform_form(term.kind, "not", 1), term.kind, {named});
  if (selects_halves && term.type == "h")
    return emit_temporary("R=lsr(R,I)", term.kind, {named, immediate(16)});
  if (named.slot == kProgramCounter) return immediate(address_);
  if (named.slot == kAllPredicates) {
    Operands predicates;
    for (uint8_t i = 0; i < 4; ++i)
      predicates.push_back({Kind::kPredicate, static_cast<uint8_t>(kPredicates + i)});
    return emit_temporary("R=pack(p,p,p,p)", term.kind, predicates);
  }
  if (const int counter = named.slot & ~1;
      counter == kCycleCount || counter == kPacketCount || counter == kTimer) {
    Operand value = emit_temporary("P=counter(R)", term.kind, {immediate(counter)});
    value.slot += named.slot & 1;
    return value;
  }
  return named;
}

// The predicate that an `if` tests.
Operand Lowering::condition(const Term& test, bool& negated) {
  Term left = test.arguments[0];
  negated = std::exchange(left.prefix, 0) == '!';
  if (left.kind == Kind::kPredicate) return source(left);
  if (left.is_call()) {
    const Operand result = temporary(Kind::kPredicate);
    scalar(result, left, 0);
    return result;
  }
  // A register against zero.
  negated = test.separators != "==";
  Operands operands{source(left), immediate(0)};
  if (test.separators == ">=") std::swap(operands[0], operands[1]);
  const bool orders = test.separators == ">=" || test.separators == "<=";
  return emit_temporary(orders ? "p=cmp.gt(R,R)" : "p=cmp.eq(R,R)", Kind::kPredicate, operands);
}

std::optional<Instruction> Lowering::lower(const Statement& statement) {
  instruction_ = {};
  failed_ = false;
  const Term* mask = nullptr;
  std::optional<size_t> skip;
  if (statement.condition && statement.condition->arguments[0].kind == Kind::kVectorPredicate) {
    mask = statement.condition->arguments.data();
  } else if (statement.condition) {
    bool negated = false;
    const Operand predicate = condition(*statement.condition, negated);
    skip = instruction_.operations.size();
    emit(negated ? "skip_if(p,R)" : "skip_unless(p,R)", {}, {predicate, immediate(0)});
  }

  const std::string& written = statement.targets.empty() ? statement.value.name : statement.targets[0].name;
  if (written == "vscatter" || statement.value.name == "vgather") {
    scatter_or_gather(statement, mask);
  } else if (frame(statement.value)) {
    instruction_.accesses_memory = true;
  } else if (statement.targets.empty() || statement.value.name.ends_with("loop0")) {
    command(statement);
  } else if (is_memory(statement.targets[0])) {
    store(statement, mask);
  } else {
    assign(statement, mask);
  }

  if (failed_) return std::nullopt;
  if (skip) instruction_.operations[*skip].sources[1].immediate = instruction_.operations.size() - *skip;
  return std::move(instruction_);
}

void Lowering::assign(const Statement& statement, const Term* mask) {
  const Term& written = statement.targets[0];
  Term value = statement.value;
  // Both results of vacsh depend on the old value of its first target.
  if (value.name == "vacsh") value.arguments.insert(value.arguments.begin(), written);
  const Operand named = register_of(written);
  const bool is_indirect = written.reversed || (!written.is_vector() && named.slot == kAllPredicates);
  const Operand target = is_indirect ? temporary(written.kind) : named;
  if (written.name == "cur" || written.name == "tmp") instruction_.forwarded = named;
  instruction_.is_temporary = written.name == "tmp";
  // An instruction that also reads its target needs the old value there.
  if (written.reversed) emit("W_reverse_W", target, {named});

  const bool has_vectors = written.is_vector() || std::ranges::any_of(value.arguments, &Term::is_vector);
  if (is_memory(value)) {
    load(target, value);
  } else if (has_vectors) {
    vector(written, target, value, statement.accumulation, mask);
  } else if (!written.type.empty()) {
    emit("R." + written.type + "=R", target, {target, source(value)});
  } else {
    scalar(target, value, statement.accumulation);
  }

  // A second result is a predicate. It is the second target, or for :carry the last argument.
  if (statement.targets.size() == 2 || value.modifiers == ":carry") {
    const Term& carry = statement.targets.size() == 2 ? statement.targets[1] : value.arguments.back();
    has_vectors ? vector(carry, register_of(carry), value, 0, nullptr) : scalar(register_of(carry), value, 0);
  }

  if (written.reversed) emit("W_reverse_W", named, {target});
  if (written.is_vector()) return;
  for (uint8_t i = 0; i < 4 && is_indirect; ++i) {
    emit("R=extractu(R,R,R)", Operand{Kind::kRegister, static_cast<uint8_t>(kPredicates + i)},
         {target, immediate(8), immediate(8 * i)});
  }
  if (named.slot == kUserStatus) emit("check_status(R)", {}, {{Kind::kRegister, kUserStatus, 0, true}});
}

void Lowering::scalar(const Operand& target, const Term& value, char accumulation) {
  const std::string result = letter(target.kind);
  if (!value.is_call()) {
    const Operand from = source(value);
    return emit(result + "=" + (from.kind == Kind::kImmediate ? "R" : letter(from.kind)), target, {from});
  }

  Operands sources;
  std::string list;
  for (const Term& argument : value.arguments) {
    sources.push_back(argument.is_call() ? temporary(argument.name == "clb" ? Kind::kRegister : target.kind)
                                         : source(argument));
    if (argument.is_call()) scalar(sources.back(), argument, 0);
    list += (list.empty() ? "" : ",") + letter(sources.back().kind) + (argument.type.empty() ? "" : ".l") +
            (argument.is_conjugate ? "*" : "");
  }
  const auto try_form = [&](const std::string& assignment, const Operand& to, bool reads_target) {
    Operands all = sources;
    if (reads_target) all.insert(all.begin(), target);
    const std::string first = reads_target && assignment == "=" ? result + "," : "";
    const std::string form = result + assignment + value.name + "(" + first + list + ")" + value.modifiers;
    return try_emit(form, to, all) || try_emit(replaced(form, "I", "R"), to, all);
  };

  if (accumulation == 0 && value.prefix == 0) {
    failed_ |= !try_form("=", target, false) && !try_form("=", target, true);
    return;
  }
  if (accumulation != 0 ? try_form({accumulation, '='}, target, true)
                        : try_form({'=', value.prefix}, target, false))
    return;
  // With no form of its own, it is the plain form followed by the accumulation or negation. That would be
  // wrong for forms that saturate or have lanes.
  const Operand plain = temporary(target.kind);
  failed_ |= value.modifiers.find("sat") != std::string::npos || value.name[0] == 'v' ||
             !try_form("=", plain, false);
  if (failed_) return;
  const uint8_t timing = instruction_.operations.back().timing;
  if (accumulation != 0) {
    emit(uniform_form(target.kind, name_of_accumulation(accumulation), 2), target, {target, plain}, timing);
  } else {
    emit(uniform_form(target.kind, value.prefix == '-' ? "neg" : "not", 1), target, {plain}, timing);
  }
}

// Builds the name of the instruction's intrinsic, which is the key of its semantics.
void Lowering::vector(const Term& written, const Operand& target, const Term& value, char accumulation,
                      const Term* mask) {
  const std::string result = typed_letter(written);
  if (mask != nullptr) {
    return emit(
        result + (accumulation == '+' ? "_condacc_" : "_condnac_") + typed_letter(*mask) + result + result,
        target, {source(*mask), target, source(value)});
  }
  std::string name = value.is_call() ? replaced(value.name, ".", "_") : "equals";
  std::string list;
  Operands sources;
  for (const Term& argument : value.is_call() ? value.arguments : std::vector{value}) {
    if (argument.is_call()) name += "_" + argument.name;
    const Term& leaf = argument.is_call() ? argument.arguments[0] : argument;
    sources.push_back(source(leaf, false));
    // vdmpy's #1 is always 1, and its intrinsic leaves it out.
    if (name != "vdmpy" || leaf.kind != Kind::kImmediate) list += typed_letter(leaf);
  }
  const std::string suffix = replaced(replaced(replaced(value.modifiers, "<<", "s"), ">>", "rs"), ":", "_");
  const auto form = [&](const std::string& infix, const std::string& first) {
    return result + "_" + name + infix + "_" + first + list + suffix;
  };
  Operands with_target = sources;
  with_target.insert(with_target.begin(), target);

  if (accumulation == 0) {
    if (try_emit(form("", ""), target, sources)) return;
    // vmpa and vmps name their target among the arguments, and their intrinsics name it again.
    if (name.starts_with("vmp") && try_emit(form("", result), target, sources)) return;
    return emit(form("", result), target, with_target);
  }
  if (try_emit(form(accumulation == '+' ? "acc" : name_of_accumulation(accumulation), result), target,
               with_target, kAccumulator))
    return;
  const Operand plain = temporary(target.kind);
  failed_ |= suffix.find("sat") != std::string::npos || written.type.ends_with("f");
  emit(form("", ""), plain, sources);
  const std::string any =
      accumulation == '+' ? letter(target.kind) + written.type.back() : letter(target.kind);
  emit(any + (target.kind == Kind::kVectorPredicate ? "_" : "_v") + name_of_accumulation(accumulation) + "_" +
           any + any,
       target, {target, plain});
}

// allocframe, deallocframe and dealloc_return, whose registers are always the same.
bool Lowering::frame(const Term& call) {
  if (call.name == "allocframe") {
    const Operand record = emit_temporary("R=add(R,R)", Kind::kRegister, {kSp, immediate(-8)});
    emit("memd(R)=P", {}, {record, emit_temporary("P=scramble(P,R)", Kind::kPair, {kFrameRecord, kKey})});
    emit("R=R", kFp, {record});
    emit("R=sub(R,R)", kSp, {record, source(call.arguments.back())});
    return true;
  }
  if (!call.name.starts_with("dealloc")) return false;
  const Operand record = emit_temporary("P=memd(R)", Kind::kPair, {kFp});
  emit("R=add(R,R)", kSp, {kFp, immediate(8)});
  emit("P=scramble(P,R)", record, {record, kKey});
  emit("P=P", kFrameRecord, {record});
  instruction_.branches = call.name == "dealloc_return";
  if (instruction_.branches)
    emit("jump(R)", {}, {{Kind::kRegister, static_cast<uint8_t>(record.slot + 1), 0, true}});
  return true;
}

// An instruction that is not an assignment.
void Lowering::command(const Statement& statement) {
  const Term& call = statement.value;
  const std::string& name = call.name;
  instruction_.branches = name.starts_with("jump") || name.starts_with("call");
  if (name.starts_with("jump")) return emit("jump(R)", {}, {source(call.arguments[0])});
  if (name.starts_with("call"))
    return emit("R=call(R,R,R)", kLr, {kLr, source(call.arguments[0]), immediate(next_address_)});
  if (name.ends_with("loop0") || name == "loop1") {
    const Operand registers{Kind::kPair, name == "loop1" ? kLoopStart1 : kLoopStart0};
    emit("P=combine(R,R)", registers, {source(call.arguments[1]), source(call.arguments[0])});
    if (name == "loop1") return;
    // spNloop0 clears p3, and sets it after N iterations.
    const Operand status{Kind::kRegister, kUserStatus};
    emit("R=insert(R,R,R,R)", status,
         {status, immediate(name == "loop0" ? 0 : name[2] - '0'), immediate(2), immediate(8)});
    if (name != "loop0") emit("p=R", register_of(statement.targets[0]), {immediate(0)});
    return;
  }
  if (name == "vshuff" || name == "vdeal") {  // in place, on two vectors
    const Operands sources{source(call.arguments[0]), source(call.arguments[1]), source(call.arguments[2])};
    const Operand pair = emit_temporary("W_" + name + "_VVR", Kind::kVectorPair, sources);
    emit("V_hi_W", sources[0], {pair});
    return emit("V_lo_W", sources[1], {pair});
  }
  instruction_.accesses_memory = true;
  if (name == "dcfetch" || name == "vmem") {  // the latter is :scatter_release
    const Address at = address(call);
    emit(name + "(R)", {}, {at.value});
    if (at.base) emit("R=R", at.base, {at.updated});
    return;
  }
  Operands sources;
  std::string list;
  for (const Term& argument : call.arguments) {
    sources.push_back(source(argument));
    list += (list.empty() ? "" : ",") +
            letter(argument.kind == Kind::kImmediate ? Kind::kRegister : argument.kind);
  }
  emit(name + "(" + list + ")" + (name.starts_with("mx") ? call.modifiers : ""), {}, sources);
}

}  // namespace hexatile::sim::emulator
