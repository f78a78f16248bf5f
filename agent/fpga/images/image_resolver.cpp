#include "agent/fpga/images/image_resolver.h"

#include <sysexits.h>

#include "batch/constraint.h"
#include "common/os/accounts.h"
#include "common/os/subprocess.h"
#include "common/retry.h"
#include "fpga/allocation.h"
#include "fpga/package/package.h"

namespace davit::agent {
namespace {

bool any_runs(std::span<const fpga::Card> cards, const std::string& board,
              const fpga::Platform& platform) {
  return std::ranges::any_of(cards, [&](const fpga::Card& card) {
    return card.shell.board() == board && card.shell.runs(platform);
  });
}

Result<FirmwareId> resolve_version(std::span<const CatalogEntry> catalog, const FirmwareId& id) {
  struct Listed {
    FirmwareId id;
    bool current = false;
  };
  std::vector<Listed> listed;
  for (const CatalogEntry& entry : catalog) {
    if (entry.retired && entry.firmware == id)
      return fail("{} is retired; see: davit fw list", id.text());
    listed.push_back({entry.firmware, entry.current});
  }
  return TRY(find_firmware(listed, id)).id;
}

Failure needs_other_shell(const std::string& subject) {
  return fail(ErrorKind::conflict,
              "{} is built for another shell, and changing the shell needs a reboot", subject);
}

Failure unknown_modules(const Strings& modules) {
  return fail(ErrorKind::not_found,
              "no firmware that you may use can hold {}; see: davit fw list -m",
              printable(join(modules, ", ")));
}

// With the most cards that need no load, and then no whole image. Lower is better.
int cost_of(std::span<const fpga::Card> cards, const batch::Request& request,
            const CatalogEntry& entry, fpga::Lease lease) {
  lease.image = {.digest = entry.digest, .platform = entry.platform};
  lease.contents = entry.contents;
  const std::vector<int> chosen = choose_cards(cards, request.board, lease, request.cards);
  constexpr int kWholeImage = 1024;
  int cost = (request.cards - static_cast<int>(chosen.size())) * kWholeImage * kWholeImage;
  for (const fpga::Card& card : cards) {
    if (!contains(chosen, card.index)) continue;
    const fpga::LoadKind way = load_needed(card, lease);
    cost +=
        way == fpga::LoadKind::image ? kWholeImage : static_cast<int>(way == fpga::LoadKind::slot);
  }
  return cost;
}

Result<std::string> read_as_user(Strings words, const batch::Job& job, Instant deadline) {
  words.insert(words.begin(), Layout::of_this_program().private_file("davit-own-image"));
  words.insert(words.end(), {std::to_string(job.user), std::to_string(job.group)});
  const auto finished = run_command({words}, deadline);
  if (finished && finished->status == 0) return finished->out;
  // A full disk is this node's trouble, so the job should try another.
  const bool passing = finished && finished->status == EX_TEMPFAIL;
  return fail(passing ? ErrorKind::unavailable : ErrorKind::failed, "{}",
              finished ? printable(trim(finished->err)) : finished.error().message);
}

// The module that a running job asks for, and as many of its earlier ones as there is room for.
Strings keep_what_fits(const Contents& contents, Strings earlier, const std::string& module) {
  std::erase(earlier, module);
  Strings kept{module};
  std::ranges::reverse(earlier);
  for (const std::string& older : earlier) {
    kept.insert(kept.begin(), older);
    if (!contents.can_hold(kept)) kept.erase(kept.begin());
  }
  return kept;
}

}  // namespace

ImageResolver::ImageResolver(const NodeStore& store, ImageCache& cache, const Catalog& catalog,
                             ImageSupply& supply, const Shared<Settings>& settings,
                             const Clock& clock)
    : store_(store),
      cache_(cache),
      catalog_(catalog),
      supply_(supply),
      settings_(settings),
      clock_(clock) {}

bool ImageResolver::may_use(const Limits& limits, uid_t user, const std::string& account) const {
  if (limits.open()) return true;
  if (contains(limits.accounts, account) && store_.state().enforces_accounts) return true;
  return is_in_any_group(user, limits.groups);
}

Result<batch::Request> ImageResolver::complete(const StartingJob& starting) const {
  batch::Request request = starting.request;
  const std::vector<fpga::Card> cards = store_.cards();
  const std::vector<CatalogEntry> catalog = catalog_.entries();
  const bool named = !request.firmware.name.empty();
  const bool programs = named || !request.modules.empty();
  if (named) request.firmware = TRY(resolve_version(catalog, request.firmware));
  std::vector<CatalogEntry> suitable;
  std::ranges::copy_if(catalog, std::back_inserter(suitable), [&](const CatalogEntry& entry) {
    const bool meant =
        named ? entry.firmware == request.firmware
              : entry.current && may_use(entry.limits, starting.job.user, starting.job.account);
    return meant && entry.contents.can_hold(request.modules);
  });
  if (programs && suitable.empty()) return unknown_modules(request.modules);

  std::map<std::string, int> able;
  for (const fpga::Card& card : cards) {
    const auto runs = [&](const CatalogEntry& entry) { return card.shell.runs(entry.platform); };
    if (programs && std::ranges::none_of(suitable, runs)) continue;
    if (++able[card.shell.board()] == request.cards) request.board = card.shell.board();
    if (!request.board.empty()) break;
  }
  if (programs && able.empty() && !cards.empty()) {
    return needs_other_shell(suitable[0].firmware.text());
  }
  if (request.board.empty())
    return fail("this host has fewer than {} for it", counted(request.cards, "card"));
  for (const CatalogEntry& entry : programs ? suitable : std::vector<CatalogEntry>()) {
    request.from.push_back(entry.firmware);
  }
  return request;
}

Result<> ImageResolver::resolve(const StartingJob& starting, fpga::Lease& lease, Instant deadline,
                                ImageCache::Pins& pins) {
  const batch::Request& request = starting.request;
  if (!request.zone.empty() && request.zone != catalog_.zone().name) {
    // With its constraint intact, the job was placed just as the node changed zones.
    const bool misled =
        batch::own_features(starting.job.constraint).contains(batch::zone_feature(request.zone));
    return fail(misled ? ErrorKind::unavailable : ErrorKind::failed,
                "this node is not in the zone {}", request.zone);
  }
  lease.account = starting.job.account;
  lease.modules = request.modules;
  if (!request.file.empty())
    return about(printable(request.file), take_own_image(starting, lease, deadline, pins));
  if (request.digests.empty() && request.from.empty()) return {};
  TRY(request.digests.empty() ? take_cheapest(starting, lease, deadline, pins)
                              : take_pinned(starting, lease, deadline, pins));
  const auto entry = entry_of(lease);
  if (!entry || entry->trial != Trial::failed || !can_fall_back(request, *entry)) return {};
  // The manager moves the job to the current version while it is back in the queue.
  return fail(ErrorKind::unavailable, "{} failed its first load, and is no longer current",
              entry->firmware.text());
}

std::optional<CatalogEntry> ImageResolver::entry_of(const fpga::Lease& lease) const {
  for (const CatalogEntry& entry : catalog_.entries()) {
    if (lease.image && entry.digest == lease.image->digest &&
        entry.firmware == lease.image->firmware) {
      return entry;
    }
  }
  return std::nullopt;
}

// Whether the job named no version, and could run here with one that is current in place of
// `entry`'s, or may be once the manager has heard of its failure.
bool ImageResolver::can_fall_back(const batch::Request& request, const CatalogEntry& entry) const {
  const std::vector<fpga::Card> cards = store_.cards();
  return request.follows_current &&
         std::ranges::any_of(catalog_.entries(), [&](const CatalogEntry& other) {
           return other.firmware.name == entry.firmware.name && other.firmware != entry.firmware &&
                  (other.current || entry.trial == Trial::untried) &&
                  other.trial != Trial::failed && !other.retired &&
                  other.contents.can_hold(request.modules) &&
                  any_runs(cards, request.board, other.platform);
         });
}

// The file is read even if the cache has its digest: knowing a digest gives no right to an image.
Result<> ImageResolver::take_own_image(const StartingJob& starting, fpga::Lease& lease,
                                       Instant deadline, ImageCache::Pins& pins) {
  if (!catalog_.zone().own_images) return fail("this node's zone does not run users' own images");
  Result<> copied;
  const auto copy_as_user = [&](const std::string&, StagedFile& into, Instant) {
    copied = read_as_user({"copy", starting.request.file, into.path()}, starting.job, deadline)
                 .map([](const std::string&) {});
    return copied;
  };
  const bool pinned = !starting.request.digests.empty();
  const std::string digest =
      pinned ? starting.request.digests[0]
             : TRY(read_as_user({"digest", starting.request.file}, starting.job, deadline));
  TRY(check_digest(digest));
  const Result<bool> imported = cache_.import(digest, copy_as_user, deadline, pins);
  TRY(copied);
  // It is this node's cache that has failed, so the job should try another.
  if (!imported) return fail(ErrorKind::unavailable, "{}", imported.error().message);
  if (!*imported) {
    return fail("the file has changed since {}; submit it again",
                pinned ? "the job was submitted" : "the job began to read it");
  }
  lease.image = TRY(cache_.find(digest, pins));
  lease.image->is_private = true;
  // The check at submission ran as the user, who can forge its verdict.
  TRY(fpga::read_image(lease.image->path).and_then(fpga::check_own_image));
  if (any_runs(store_.cards(), starting.request.board, lease.image->platform)) return {};
  if (pinned) return misplaced(starting);
  return fail("it is built for {}, which no card of the job has; see: davit shell list",
              printable(lease.image->platform.name));
}

Result<> ImageResolver::take_pinned(const StartingJob& starting, fpga::Lease& lease,
                                    Instant deadline, ImageCache::Pins& pins) {
  const batch::Request& request = starting.request;
  const std::vector<fpga::Card> cards = store_.cards();
  const std::vector<CatalogEntry> catalog = catalog_.entries();
  for (const std::string& digest : request.digests) {
    const auto listed = std::ranges::find_if(catalog, [&](const CatalogEntry& entry) {
      return entry.firmware == request.firmware && entry.digest == digest;
    });
    // Without its entry, its limits are unknown.
    if (listed == catalog.end() || !any_runs(cards, request.board, listed->platform)) continue;
    TRY(take(*listed, lease, deadline, pins));
    if (any_runs(cards, request.board, lease.image->platform)) return {};
  }
  return misplaced(starting);
}

Result<> ImageResolver::take_cheapest(const StartingJob& starting, fpga::Lease& lease,
                                      Instant deadline, ImageCache::Pins& pins) {
  const batch::Request& request = starting.request;
  const std::vector<fpga::Card> cards = store_.cards();
  // davit.lua also lists firmwares whose limits it could not judge. Those that refuse go last.
  std::multimap<std::pair<bool, int>, CatalogEntry> by_cost;
  for (const CatalogEntry& entry : catalog_.entries()) {
    if (contains(request.from, entry.firmware) && entry.contents.can_hold(request.modules) &&
        any_runs(cards, request.board, entry.platform)) {
      const bool refuses = !may_use(entry.limits, lease.user, lease.account);
      by_cost.emplace(std::pair(refuses, cost_of(cards, request, entry, lease)), entry);
    }
  }
  return by_cost.empty() ? misplaced(starting)
                         : take(by_cost.begin()->second, lease, deadline, pins);
}

Result<> ImageResolver::take(const CatalogEntry& entry, fpga::Lease& lease, Instant deadline,
                             ImageCache::Pins& pins) {
  if (!may_use(entry.limits, lease.user, lease.account)) {
    return fail("firmware {} is only for: {}", entry.firmware.name, entry.limits.text());
  }
  Strings digests{entry.digest};
  for (const auto& [name, digest] : entry.contents.files) digests.push_back(digest);
  for (const std::string& name : lease.modules) {
    std::ranges::copy(entry.contents.module(name)->digests, std::back_inserter(digests));
  }
  const std::string subject = "cannot fetch " + entry.firmware.text();
  for (const std::string& digest : digests)
    TRY(about(subject, fetch_patiently(entry.firmware, digest, deadline, pins)));
  lease.image = TRY(about(subject, cache_.find(entry.digest, pins)));
  lease.image->firmware = entry.firmware;
  if (lease.image->platform.name.empty()) lease.image->platform.name = entry.platform.name;
  lease.image->is_private = !catalog_.public_digests().contains(entry.digest);
  lease.contents = entry.contents;
  return {};
}

Result<> ImageResolver::fetch_patiently(const FirmwareId& firmware, const std::string& digest,
                                        Instant deadline, ImageCache::Pins& pins) {
  const Instant give_up = std::min(deadline, clock_.now() + settings_.get().fetch_patience);
  Result<> fetched =
      retry_while_unavailable(give_up, 250ms, [&] { return cache_.fetch(digest, deadline, pins); });
  if (fetched || settings_.get().fixed.alone()) return fetched;
  // Whether it is this node's trouble or the manager's, it is no reason to fail the job.
  supply_.fetch_failed(firmware, digest, fetched.error());
  return fail(ErrorKind::unavailable, "{}", fetched.error().message);
}

Failure ImageResolver::load_failure(const batch::Request& request, const fpga::Lease& lease,
                                    const std::string& cause) {
  const auto entry = entry_of(lease);
  if (!entry) return fail("{}", cause);
  const auto failures = store_.state().load_failures;
  const bool refused =
      failures.contains(entry->digest) && failures.at(entry->digest).cause == cause;
  if (entry->trial != Trial::passed) {
    const bool goes_back =
        (refused || entry->trial == Trial::failed) && can_fall_back(request, *entry);
    return fail(goes_back ? ErrorKind::unavailable : ErrorKind::failed, "{}", cause);
  }
  if (!refused) return fail("{}", cause);
  // It loads elsewhere.
  supply_.load_failed(entry->digest, cause);
  return fail(ErrorKind::unavailable, "{}", cause);
}

// If the job still has its constraint, Slurm placed it on old news and will do better next time.
Failure ImageResolver::misplaced(const StartingJob& starting) const {
  const batch::Offer offer = catalog_.offer(store_.cards(), clock_.wall_now());
  const bool misled = !batch::meets(starting.job.constraint, [&](const std::string& feature) {
    return !batch::is_firmware_feature(feature) || offer.features.contains(feature);
  });
  Strings names;
  for (const FirmwareId& id : starting.request.firmwares()) names.push_back(id.text());
  return fail(misled ? ErrorKind::unavailable : ErrorKind::failed,
              "no card here has a shell for {}{}", names.empty() ? "it" : join(names, " or "),
              misled ? "" : "; was the job's constraint changed?");
}

Result<fpga::Lease> ImageResolver::resolve_module(const fpga::Card& card, const std::string& module,
                                                  Instant deadline, ImageCache::Pins& pins) {
  fpga::Lease lease = card.lease.value();
  const Strings earlier = lease.modules;
  // The job's own firmware first, and then the one that lets it keep the most.
  std::multimap<std::pair<bool, std::ptrdiff_t>, CatalogEntry> choices;
  std::string elsewhere;
  for (const CatalogEntry& entry : catalog_.entries()) {
    const bool own = lease.image && lease.image->firmware == entry.firmware;
    if ((!own && !entry.current) || !entry.contents.can_hold({module}) ||
        !may_use(entry.limits, lease.user, lease.account)) {
      continue;
    }
    if (card.shell.runs(entry.platform)) {
      choices.insert({{!own, -std::ssize(keep_what_fits(entry.contents, earlier, module))}, entry});
    } else {
      elsewhere = fmt::format("{}, which has {},", entry.firmware.text(), module);
    }
  }
  if (choices.empty())
    return elsewhere.empty() ? unknown_modules({module}) : needs_other_shell(elsewhere);
  const CatalogEntry& chosen = choices.begin()->second;
  lease.modules = keep_what_fits(chosen.contents, earlier, module);
  TRY(take(chosen, lease, deadline, pins));
  return lease;
}

}  // namespace davit::agent
