// What the manager knows, as plain values.
#pragma once

#include "batch/offer.h"
#include "fpga/card.h"

namespace davit::manager {

struct Image {
  std::string digest;
  std::uint64_t size = 0;
  std::string uuid;
  fpga::Platform platform;
  Strings kernels;
  bool proven = false;  // A card has loaded it.
  std::string failure;  // Where and why its load failed, while it is not proven.
};

struct Firmware {
  FirmwareId id;
  std::vector<Image> images;
  std::string description;
  std::string added_by;
  WallTime added_at;
  bool current = false;
  Contents contents;
  Limits limits;
  bool staged = false;
  bool retired = false;
  bool held_back = false;     // By a reprogramming that has not ended well.
  std::int64_t promoted = 0;  // The version with the highest is current.
  WallTime promoted_at;
  Strings lost;  // The digests of its files that are damaged or missing.
  bool stateless = false;

  // Null if it has none for that shell.
  const Image* image_for(const fpga::Shell& shell) const {
    const auto found = std::ranges::find_if(
        images, [&](const Image& image) { return shell.runs(image.platform); });
    return found == images.end() ? nullptr : &*found;
  }
};

struct CardId {
  std::string node;
  int index = 0;
  std::string text() const { return fmt::format("{}:{}", node, index); }
};

// A card as its agent last reported it.
struct Card {
  int index = 0;
  std::string bdf;
  fpga::Shell shell;
  fpga::CardState state = fpga::CardState::free;
  std::string reason;
  FirmwareId firmware;
  std::string uuid;
  std::optional<std::uint32_t> job;
  std::optional<uid_t> user;
  std::uint64_t loads = 0;
  std::uint64_t scrubs = 0;
  fpga::Sensors sensors;
  std::map<std::string, std::string> slots;  // Modules by slot. These four are not stored.
  std::uint64_t slot_loads = 0;
  Strings second_stages;
  bool keeps_version = false;
  bool operator==(const Card&) const = default;
  bool in_service() const {
    return state != fpga::CardState::faulty && state != fpga::CardState::drained;
  }
};

struct Node {
  std::string name;
  std::string agent_version;  // Empty if no agent has ever reported for it.
  std::vector<Card> cards;
  WallTime last_seen;
  bool agent_up = false;
  batch::Offer published;
  std::string problem;
  std::string domain_statuses;  // A serialized v1::DomainStatuses.
  std::set<int> served_calls;   // Of v1::AgentCall.
  std::string boot_id;          // Empty until the agent has read its cards in this boot.
};

struct NodeDrain {
  std::string node;
  std::string reason;
  bool lifting = false;  // Resumed, but Slurm may not know yet.
};

}  // namespace davit::manager
