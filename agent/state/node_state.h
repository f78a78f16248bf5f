#pragma once

#include <deque>

#include "agent/state/usage_meter.h"
#include "common/metrics.h"
#include "common/model/event.h"
#include "fpga/card.h"

namespace davit::agent {

// What has come of loading an image anywhere in the cluster. Without a manager it is unknown.
enum class Trial { unknown, untried, failed, passed };

// A catalog image as the manager describes it. It may not be on this node yet.
struct CatalogEntry {
  FirmwareId firmware;
  std::string digest;
  fpga::Platform platform;
  bool current = false;
  Contents contents;
  Limits limits;
  Trial trial = Trial::unknown;
  bool retired = false;
  bool held_back = false;  // Idle cards must not change to it by themselves.
  Strings lost;            // The digests of the firmware's files that the manager cannot give.
  bool stateless = false;
  bool operator==(const CatalogEntry&) const = default;
};

// The node's zone.
struct Zone {
  std::string name;  // Empty in a cluster that has only one.
  bool own_images = false;
  std::vector<fpga::Shell> shells;  // That the manager may flash here when a job needs one.
  bool operator==(const Zone&) const = default;
};

struct CatalogListing {
  std::vector<CatalogEntry> images;
  Zone zone;
  bool operator==(const CatalogListing&) const = default;
};

// For the metrics, since the agent started.
struct Counters {
  Histogram load_times;
  Histogram setup_times;
  std::uint64_t failed_loads = 0;
  std::uint64_t failed_jobs = 0;
  std::uint64_t requeued_jobs = 0;
  bool operator==(const Counters&) const = default;
};

// The last load of a catalog image on this node, if it failed.
struct LoadFailure {
  std::uint64_t id = 0;
  int card = 0;
  std::string cause;
  bool card_is_sound = false;  // A known-good image loaded afterwards.

  bool operator==(const LoadFailure&) const = default;
};

struct NodeState {
  std::string boot_id;
  std::vector<fpga::Card> cards;
  Strings proven;  // Digests of the images that last loaded here, oldest first.
  std::map<std::string, LoadFailure> load_failures;  // By digest. Not stored.
  Duration prolog_limit{};
  bool enforces_accounts = false;  // Slurm does. Otherwise a user can name any.

  std::deque<Event> outbox;  // What the manager has not confirmed yet.
  std::uint64_t event_epoch = 0;
  std::uint64_t last_event = 0;
  UsageMeter usage;
  Counters counters;

  bool operator==(const NodeState&) const = default;
  fpga::Card* find(int index);
  // Logs the event and queues it for the manager.
  void note(Event event);
  // Takes the card out of service, and away from a job that has not started on it.
  void fault(fpga::Card& card, const std::string& cause, WallTime time);
  void prove(const std::string& digest);
  void note_failed_load(const fpga::Card& card, const fpga::Image& image, const std::string& cause,
                        bool card_is_sound);
};

// Without a usable file the state is empty, which is safe: every card then counts as dirty, and
// is not touched while a process has it open. Leases from another boot are dropped.
Result<NodeState> load_node_state(const Path& file, const std::string& boot_id);
// Leaves out what a restart must forget, such as leases that were not granted yet.
std::string stored_form(const NodeState& state);

Result<CatalogListing> load_catalog(const Path& file);
Result<> save_catalog(const Path& file, const CatalogListing& listing);

}  // namespace davit::agent
