#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "base/sizes.h"

namespace hexatile::compiler {

// Disjoint ranges of bytes.
class RangeSet {
 public:
  void insert(Interval range) {
    auto next = ends_.upper_bound(range.begin);
    if (next != ends_.begin() && std::prev(next)->second >= range.begin) --next;
    while (next != ends_.end() && next->first <= range.end) {
      range = {std::min(range.begin, next->first), std::max(range.end, next->second)};
      next = ends_.erase(next);
    }
    ends_[range.begin] = range.end;
  }

  // The parts of `range` that are in the set, in order.
  std::vector<Interval> within(Interval range) const {
    std::vector<Interval> parts;
    auto next = ends_.upper_bound(range.begin);
    if (next != ends_.begin()) --next;
    for (; next != ends_.end() && next->first < range.end; ++next) {
      const Interval part = {std::max(range.begin, next->first), std::min(range.end, next->second)};
      if (part.begin < part.end) parts.push_back(part);
    }
    return parts;
  }

  std::vector<Interval> all() const { return within({0, UINT32_MAX}); }

  // Inserts the parts of `range` that are not in `except`.
  void insert_all_but(Interval range, const RangeSet& except) {
    for (const Interval& hole : except.within(range)) {
      if (range.begin < hole.begin) insert({range.begin, hole.begin});
      range.begin = hole.end;
    }
    if (range.size() != 0) insert(range);
  }

 private:
  std::map<uint32_t, uint32_t> ends_;
};

}  // namespace hexatile::compiler
