// Cards that a site's own program handles. docs/drivers.md gives the contract.

#include <map>

#include "common/json.h"
#include "common/mutex.h"
#include "fpga/drivers/vendors.h"

namespace davit::fpga {
namespace {

Strings lowercase_list(const Json& answer, const char* key) {
  Strings texts = answer.value(key, Strings());
  for (std::string& text : texts) text = printable(lowercase(text));
  return texts;
}

Result<Reading> reading_from(Json answer) try {
  // Scripts write null for what they do not know.
  std::erase_if(answer.get_ref<Json::object_t&>(),
                [](auto& pair) { return pair.second.is_null(); });
  const auto text = [&](const char* key) { return printable(answer.value(key, "")); };
  Reading reading{.shell = {text("shell"), lowercase_list(answer, "interface_uuids")},
                  .devices = find_devices(answer.value("devices", Strings())),
                  .management = find_devices(answer.value("management_devices", Strings())),
                  .uuid = lowercase(text("uuid")),
                  .trouble = text("trouble"),
                  .sensors = {answer.value("celsius", std::optional<double>()),
                              answer.value("watts", std::optional<double>())},
                  .slot_uuids = lowercase_list(answer, "slot_uuids"),
                  .flashed = text("flashed")};
  if (reading.trouble.empty() && reading.shell.name.empty()) return fail(R"(it has no "shell")");
  return reading;
} catch (const Json::exception& error) {
  return fail("{}", error.what());
}

class CommandDriver : public Driver {
 public:
  explicit CommandDriver(CommandSettings settings) : settings_(std::move(settings)) {}

  std::vector<PciAddress> discover() override { return settings_.cards; }

  Result<Reading> read(const PciAddress& card) override {
    const std::string answer = TRY(call({"read", card.text()}, now() + kReadPatience));
    Reading reading = TRY(about(fmt::format("the answer of {} read", settings_.command[0]),
                                parse_site_reading(answer)));
    const MutexLock lock(mutex_);
    if (!reading.trouble.empty()) opaque_.erase(card);
    if (reading.uuid.empty() && opaque_.contains(card)) {
      reading.uuid = opaque_[card];
      reading.blind = true;
    }
    return reading;
  }

  Result<> load(const PciAddress& card, const Path& image, Wipe wipe, Instant deadline) override {
    forget(card);
    TRY(act({"load", card.text(), image}, deadline));
    if (const auto info = read_any_image(image); info && info->format == ImageFormat::opaque) {
      const MutexLock lock(mutex_);
      opaque_[card] = info->uuid;
    }
    return wipe == Wipe::yes ? act({"wipe", card.text()}, deadline) : Result<>();
  }
  Result<> reset(const PciAddress& card, Instant deadline) override {
    forget(card);
    return act({"reset", card.text()}, deadline);
  }
  Result<> load_slot(const PciAddress& card, const Path& image, Instant deadline) override {
    return act({"load-slot", card.text(), image}, deadline);
  }
  Result<> flash(const PciAddress& card, const std::string& shell, Instant deadline) override {
    return act({"flash", card.text(), shell}, deadline);
  }

 private:
  Result<std::string> call(Strings words, Instant deadline) const {
    words.insert(words.begin(), settings_.command.begin(), settings_.command.end());
    const Finished finished = TRY(run_command({words}, deadline));
    if (finished.status != 0) return tool_failure(words[0], finished);
    return finished.out;
  }

  Result<> act(Strings words, Instant deadline) const {
    TRY(call(std::move(words), deadline));
    return {};
  }

  void forget(const PciAddress& card) {
    const MutexLock lock(mutex_);
    opaque_.erase(card);
  }

  CommandSettings settings_;
  Mutex mutex_;
  // An opaque image has no UUID that a card could show, so the command need not print one.
  std::map<PciAddress, std::string> opaque_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace

Result<Reading> parse_site_reading(std::string_view answer) {
  return parse_json_object(answer).and_then(reading_from);
}

std::unique_ptr<Driver> command_driver(const CommandSettings& settings) {
  return std::make_unique<CommandDriver>(settings);
}

}  // namespace davit::fpga
