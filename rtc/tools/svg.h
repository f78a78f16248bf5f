#pragma once

#include <fmt/format.h>

#include <string>

namespace davit::rtc {

inline std::string svg_start(double width, double height) {
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {0} {1}' font-family='sans-serif' "
      "font-size='13'>\n<rect width='{0}' height='{1}' fill='white'/>\n",
      width, height);
}

// `text` is not escaped.
inline std::string svg_text(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'>{}</text>\n", x, y, anchor,
                     text);
}

inline std::string svg_line(double x1, double y1, double x2, double y2, std::string_view colour) {
  return fmt::format("<line x1='{:.1f}' y1='{:.1f}' x2='{:.1f}' y2='{:.1f}' stroke='{}'/>\n", x1,
                     y1, x2, y2, colour);
}

}  // namespace davit::rtc
