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

// COUNT:NAME@VERSION:DIGEST[,DIGEST...]
Result<FirmwareShare> parse_share(std::string_view text) {
  const Strings fields = split(text, ":");
  if (fields.size() != 3) return fail(ErrorKind::invalid, R"(share is "{}")", printable(text));
  const int cards = TRY(bounded_number("share", fields[0], 1024));
  const FirmwareId firmware = TRY(FirmwareId::parse(fields[1]));
  const Strings digests = split(fields[2], ",");
  for (const std::string& digest : digests) TRY(check_digest(digest));
  return FirmwareShare{cards, firmware, digests};
}

bool is_complete(const Request& request) {
  int in_mix = 0;
  for (const FirmwareShare& share : request.mix) {
    if (share.cards == 0 || share.digests.empty()) return false;
    in_mix += share.cards;
  }
  return (request.file.empty() ? request.firmware.name.empty() == request.digests.empty()
                               : !request.shells.empty()) &&
         request.modules.empty() == request.from.empty() &&
         (request.mix.empty() || in_mix == request.cards) &&
         (request.cards > 0 ? !request.board.empty() : !request.programs());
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
  } else if (key == "share") {
    const FirmwareShare share = TRY(parse_share(value));
    request.mix.push_back(share);
  } else if (key == "per_task") {
    request.cards_per_task = TRY(bounded_number(key, value, 1024));
  } else if (key == "fresh") {
    request.fresh = true;
  } else if (key == "sl") {
    request.service_level = TRY(bounded_number(key, value, 15));
  } else if (key == "class") {
    request.service_class = value;
  } else if (key == "tos") {
    request.tos = TRY(bounded_number(key, value, 255));
  } else if (key == "enforced") {
    request.enforced = true;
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

bool is_pin(std::string_view word) {
  return word.starts_with(kPinPrefix) && word.find_first_of("0123456789") == kPinPrefix.size();
}

Result<Request> parse_pin(std::string_view pin) {
  const Strings fields = split(pin.substr(kPinPrefix.size()), ";");
  if (fields.empty() || fields[0] != "1") {
    return fail(ErrorKind::invalid, "its format is unknown to this release");
  }
  Request request;
  for (std::size_t i = 1; i < fields.size(); ++i) TRY(read_pin_field(request, fields[i]));
  if (!is_complete(request)) return fail(ErrorKind::invalid, "it is incomplete");
  return request;
}

}  // namespace

std::vector<FirmwareId> Request::firmwares() const {
  std::vector<FirmwareId> all = firmware.name.empty() ? from : std::vector{firmware};
  for (const FirmwareShare& share : mix) all.push_back(share.firmware);
  return all;
}

std::vector<Request> Request::by_firmware() const {
  std::vector<Request> requests(std::max<std::size_t>(mix.size(), 1), *this);
  for (std::size_t i = 0; i < mix.size(); ++i) {
    requests[i].mix.clear();
    requests[i].cards = mix[i].cards;
    requests[i].firmware = mix[i].firmware;
    requests[i].digests = mix[i].digests;
  }
  return requests;
}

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

std::string repinned(std::string_view admin_comment, const FirmwareId& from, const FirmwareId& to,
                     const Strings& digests) {
  std::string comment(admin_comment);
  const Strings words = split(comment, " \t\n");
  const auto pin = std::ranges::find_if(words, is_pin);
  if (pin == words.end()) return comment;
  Strings fields = split(*pin, ";");
  std::erase_if(fields, [](const std::string& field) { return field.starts_with("image="); });
  for (std::string& field : fields) {
    if (field.starts_with("fw=")) {
      field = fmt::format("fw={};image={}", to.text(), join(digests, ";image="));
    } else if (field.starts_with("from=")) {
      Strings firmwares = split(field.substr(field.find('=') + 1), ",");
      std::ranges::replace(firmwares, from.text(), to.text());
      field = "from=" + join(firmwares, ",");
    } else if (const Strings share = split(field, ":");
               field.starts_with("share=") && share.size() == 3 && share[1] == from.text()) {
      field = fmt::format("{}:{}:{}", share[0], to.text(), join(digests, ","));
    }
  }
  return comment.replace(comment.find(*pin), pin->size(), join(fields, ";"));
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
  const Strings words = split(admin_comment, " \t\n");
  for (const std::string& word : words) {
    if (!is_pin(word)) continue;
    if (request) return fail(ErrorKind::invalid, "{}: there are two", kSubject);
    request = TRY(about(kSubject, parse_pin(word)));
    request->follows_current = contains(words, "davit:follows-current");
  }
  return request;
}

}  // namespace davit::batch
