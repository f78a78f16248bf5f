#include "batch/request.h"

#include "common/model/names.h"
#include "common/os/accounts.h"

namespace davit::batch {
namespace {

constexpr std::string_view kPinPrefix = "davit:";

Result<int> bounded_number(std::string_view key, std::string_view text, int most) {
  const auto value = parse_integer<int>(text);
  if (value && *value >= 0 && *value <= most) return *value;
  return fail(ErrorKind::invalid, R"({} is "{}")", key, printable(text));
}

Result<> read_pin_field(Request& request, std::string_view field) {
  const std::string_view key = field.substr(0, field.find('='));
  const std::string_view value = field.substr(std::min(key.size() + 1, field.size()));
  if (key == "cards") {
    request.cards = TRY(bounded_number(key, value, 1024));
  } else if (key == "board") {
    request.board = value;
  } else if (key == "fw") {
    request.firmware = TRY(FirmwareId::parse(value));
  } else if (key == "image") {
    TRY(check_digest(value));
    request.digests.emplace_back(value);
  } else if (key == "sl") {
    request.service_level = TRY(bounded_number(key, value, 15));
  } else if (key == "class") {
    request.service_class = value;
  } else if (key == "class_groups") {
    for (const auto& name : split(value, ","))
      request.class_groups.push_back(percent_decoded(name));
  } else if (key == "zone") {
    request.zone = value;
  } else if (key == "modules") {
    request.modules = split(value, ",");
  } else if (key == "from") {
    for (const std::string& text : split(value, ",")) {
      const FirmwareId id = TRY(FirmwareId::parse(text));
      request.from.push_back(id);
    }
  } else if (key == "file") {
    request.file = percent_decoded(value);
  } else if (key == "shells") {
    for (const auto& shell : split(value, ",")) request.shells.push_back(percent_decoded(shell));
  } else {
    // Ignoring it would run the job on less than it asked for.
    return fail(ErrorKind::invalid, R"("{}" is unknown to this release)", printable(key));
  }
  return {};
}

Result<Request> parse_pin(std::string_view pin) {
  const Strings fields = split(pin.substr(kPinPrefix.size()), ";");
  if (fields.empty() || fields[0] != "1") {
    return fail(ErrorKind::invalid, "its format is unknown to this release");
  }
  Request request;
  for (std::size_t i = 1; i < fields.size(); ++i) TRY(read_pin_field(request, fields[i]));
  const bool names_images = !request.firmware.name.empty() || !request.file.empty();
  if (names_images == request.digests.empty() || request.modules.empty() != request.from.empty() ||
      (request.programs() && request.cards == 0) || (request.cards > 0 && request.board.empty())) {
    return fail(ErrorKind::invalid, "it is incomplete");
  }
  return request;
}

}  // namespace

Result<Request> request_for(const CardRequest& card_request) {
  Request request{.cards = card_request.cards, .modules = split(card_request.modules, ",")};
  if (!card_request.firmware.empty())
    request.firmware = TRY(FirmwareId::parse(card_request.firmware));
  std::ranges::sort(request.modules);
  request.modules.erase(std::ranges::unique(request.modules).begin(), request.modules.end());
  const bool programs = !card_request.firmware.empty() || !request.modules.empty();
  if (card_request.cards < (programs ? 1 : 0)) {
    return fail(ErrorKind::invalid, "a firmware or a module needs at least one card");
  }
  return request;
}

Result<> check_class_access(const Request& request, uid_t user) {
  if (request.class_groups.empty() || is_in_any_group(user, request.class_groups)) return {};
  return fail(ErrorKind::denied,
              R"(--ib-sl: you are not among the users of class "{}"; ask an administrator)",
              request.service_class);
}

Result<std::optional<Request>> parse_request(std::string_view admin_comment) {
  constexpr std::string_view kSubject = "cannot use the request in the job's AdminComment";
  std::optional<Request> request;
  for (const std::string& word : split(admin_comment, " \t\n")) {
    const bool has_version = word.find_first_of("0123456789") == kPinPrefix.size();
    if (!word.starts_with(kPinPrefix) || !has_version) continue;
    if (request) return fail(ErrorKind::invalid, "{}: there are two", kSubject);
    request = TRY(about(kSubject, parse_pin(word)));
  }
  return request;
}

}  // namespace davit::batch
