#include "common/model/card_environment.h"

namespace davit {
namespace {

std::optional<std::string> unless_empty(std::string text) {
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

// So that a program for one firmware never meets a list.
std::optional<std::string> one_or_each(const Strings& values) {
  if (values.empty()) return std::nullopt;
  const bool alike = std::ranges::count(values, values[0]) == std::ssize(values);
  return unless_empty(alike ? values[0] : join(values, ","));
}

std::string slots_on(std::string_view slots, std::size_t position) {
  for (; position > 0; --position) {
    slots.remove_prefix(std::min(slots.find(';'), slots.size()));
    if (!slots.empty()) slots.remove_prefix(1);
  }
  return std::string(slots.substr(0, slots.find(';')));
}

}  // namespace

CardImage image_on(const JobFile& job, std::size_t position) {
  return job.mixed.empty() ? CardImage{job.firmware, job.image, job.files} : job.mixed.at(position);
}

std::vector<std::pair<const char*, std::optional<std::string>>> card_variables(
    const JobFile& job, const Strings& cards) {
  Strings addresses;
  Strings names;
  Strings images;
  Strings files;
  Strings slots;
  for (std::size_t position = 0; position < job.cards.size(); ++position) {
    if (!contains(cards, job.cards[position])) continue;
    const CardImage held = image_on(job, position);
    addresses.push_back(job.cards[position]);
    names.push_back(held.firmware.name);
    images.push_back(held.image);
    files.push_back(held.files);
    if (!job.slots.empty()) slots.push_back(slots_on(job.slots, position));
  }
  return {{"DAVIT_FPGA_BDF", unless_empty(join(addresses, ","))},
          {"DAVIT_FPGA_FW", one_or_each(names)},
          {"DAVIT_FPGA_IMAGE", one_or_each(images)},
          {"DAVIT_FPGA_FILES", one_or_each(files)},
          {"DAVIT_FPGA_SLOTS", unless_empty(join(slots, ";"))}};
}

}  // namespace davit
