// fmt's own code, compiled once. Debian ships it only as a shared library, which the plugin must not need,
// and in header-only form it triples the time to compile each file.
#include <fmt/format-inl.h>

#ifndef FMT_HEADER_ONLY
namespace fmt::detail {

template auto dragonbox::to_decimal(float) noexcept -> dragonbox::decimal_fp<float>;
template auto dragonbox::to_decimal(double) noexcept -> dragonbox::decimal_fp<double>;
template locale_ref::locale_ref(const std::locale&);
template auto locale_ref::get<std::locale>() const -> std::locale;
template auto thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto decimal_point_impl<char>(locale_ref) -> char;

}  // namespace fmt::detail
#endif
