#include "sim/emulator/syntax.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>

#include "sim/emulator/cpu.h"

namespace hexatile::sim::emulator {
namespace {

// In the order of their numbers.
constexpr std::array<std::string_view, 32> kControlNames{
    "sa0",        "lc0",      "sa1",        "lc1",        "",    "",    "m0",        "m1",
    "usr",        "pc",       "ugp",        "gp",         "cs0", "cs1", "upcyclelo", "upcyclehi",
    "framelimit", "framekey", "pktcountlo", "pktcounthi", "",    "",    "",          "",
    "",           "",         "",           "",           "",    "",    "utimerlo",  "utimerhi"};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  std::optional<Statement> statement() {
    Statement result;
    if (accept("if (")) arguments(result.condition.emplace());
    result.value = term();
    if (accept(",")) result.targets = {result.value, term()};
    for (const std::string_view assignment : {"=", "+=", "-=", "&=", "|=", "^="}) {
      if (!accept(assignment)) continue;
      if (result.targets.empty()) result.targets = {result.value};
      result.accumulation = assignment.size() == 2 ? assignment[0] : '\0';
      result.value = term();
    }
    // A branch has no parentheses around its target.
    if (!at_end()) result.value.arguments.push_back(term());
    return at_end() && !failed_ ? std::optional(result) : std::nullopt;
  }

 private:
  bool at_end() {
    while (peek() == ' ') ++at_;
    return at_ == text_.size();
  }
  char peek(size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }

  bool accept(std::string_view token) {
    if (at_end() || !text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  std::string span_of(std::string_view extra) {
    const size_t begin = at_;
    while (std::isalnum(peek()) != 0 || extra.find(peek()) != std::string_view::npos) ++at_;
    return std::string(text_.substr(begin, at_ - begin));
  }

  uint32_t number() { return static_cast<uint32_t>(std::strtoll(span_of("-").c_str(), nullptr, 0)); }

  // Up to and including the closing parenthesis.
  void arguments(Term& call) {
    while (!failed_) {
      call.arguments.push_back(term());
      if (accept(")")) return;
      constexpr std::array<std::string_view, 9> kSeparators{
          ",", "++", "+", "<<", "==", "!=", ">=", "<=", "="};
      const auto* found =
          std::ranges::find_if(kSeparators, [&](std::string_view token) { return accept(token); });
      if (found != kSeparators.end()) {
        call.separators += *found;
      } else if (accept("(")) {  // the modifier register of r0++#4:circ(m0)
        call.arguments.push_back(term());
        failed_ = !accept("))");
        return;
      } else {
        failed_ = true;
      }
    }
  }

  bool name_register(const std::string& word, Term& term) {
    if (word == "vtmp") return term.kind = Kind::kVector, term.value = kGatherResult, true;
    if (const auto* named = std::ranges::find(kControlNames, word);
        named != kControlNames.end() && !word.empty())
      return term.kind = Kind::kRegister, term.value = kControl + (named - kControlNames.begin()), true;
    if (word.size() < 2 || !std::all_of(word.begin() + 1, word.end(), is_digit)) return false;
    const auto high = static_cast<uint32_t>(std::stoul(word.substr(1)));
    const bool is_pair = peek() == ':' && is_digit(peek(1)) && accept(":");
    const uint32_t low = is_pair ? number() : high;
    term.value = std::min(low, high);
    term.reversed = high < low;
    term.kind = is_pair ? Kind::kPair : Kind::kRegister;
    switch (word[0]) {
      case 'r':
        return true;
      case 'c':
        return term.value += kControl, true;
      case 'v':
        return term.kind = is_pair ? Kind::kVectorPair : Kind::kVector, true;
      case 'q':
        return term.kind = Kind::kVectorPredicate, term.value += kVectorPredicates, true;
      case 'p':
        term.kind = is_pair ? Kind::kRegister : Kind::kPredicate;
        return term.value += is_pair ? kAllPredicates : kPredicates, true;
      default:
        return false;
    }
  }

  Term term() {
    Term result;
    if (accept("!") || accept("~") || accept("-")) result.prefix = text_[at_ - 1];
    accept("+");
    if (accept("##") || accept("#") || is_digit(peek())) {
      result.kind = Kind::kImmediate;
      result.value = number();
    } else if (const std::string word = span_of("_"); !name_register(word, result)) {
      result.name = word + (peek() == '.' ? span_of(".") : "");
      failed_ |= word.empty();
      if (peek() == '(' && accept("(")) arguments(result);
    }
    while (peek() == '.' && accept(".")) {
      const std::string suffix = span_of("");
      if (suffix == "new") {
        result.is_new = true;
      } else {
        (suffix == "cur" || suffix == "tmp" ? result.name : result.type) = suffix;
      }
    }
    result.is_conjugate = peek() == '*' && accept("*");
    if (peek() == ':') result.modifiers = span_of(":<>_");
    return result;
  }

  std::string_view text_;
  size_t at_ = 0;
  bool failed_ = false;
};

}  // namespace

std::optional<Statement> parse(std::string_view text) { return Parser(text).statement(); }

}  // namespace hexatile::sim::emulator
