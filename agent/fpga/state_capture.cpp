// Captures and restores the state of the cards that jobs hold. See docs/fpga-state.md.

#include "agent/domain.h"

#include <sys/stat.h>

#include "common/model/card_environment.h"
#include "common/mutex.h"
#include "common/os/layout.h"
#include "common/os/subprocess.h"
#include "fpga/jtag/xvc.h"
#include "fpga/pci_address.h"
#include "fpga/state/bitstream.h"
#include "fpga/state/helper_request.h"
#include "fpga/state/profile.h"

namespace davit::agent {
namespace {

struct Cabling {
  std::string cable;
  Path profile;
};
using Cablings = std::map<std::string, Cabling>;

void read_cabling(ConfigTable& table, Cablings& all) {
  std::string card;
  Cabling cabling;
  table.read("card", card);
  table.read("xvc", cabling.cable);
  table.read("profile", cabling.profile);
  if (table.require("xvc"))
    table.check("xvc", fpga::XvcAddress::parse(cabling.cable).map([](const auto&) {}));
  if (table.require("profile"))
    table.check("profile", fpga::read_profile(cabling.profile).map([](const auto&) {}));
  if (!table.require("card")) return;
  table.check("card", fpga::PciAddress::parse(card).and_then([&](const auto& address) -> Result<> {
    if (all.emplace(address.text(), cabling).second) return {};
    return fail("card {} is listed twice", address.text());
  }));
}

Result<Json> helper_answer(const Finished& finished) {
  const Strings lines = split(finished.out, "\n");
  Result<Json> answer = parse_json_object(lines.empty() ? "" : lines.back());
  if (!answer) return fail("davit-card-state ended with status {}", finished.status);
  if (!answer->contains("error")) return answer;
  return fail(answer->value("kind", ErrorKind::failed), "{}", answer->value("error", ""));
}

class StateCapture : public Domain {
 public:
  std::string name() const override { return "fpga"; }

  Commit read_settings(ConfigTable& root) override {
    Cablings all;
    for (ConfigTable& table : root.tables("card_state")) read_cabling(table, all);
    return [this, all] {
      const MutexLock lock(mutex_);
      cablings_ = all;
    };
  }

  Result<> start(const DomainContext& context, Handlers& handlers) override {
    context_.emplace(context);
    for (const Path& left : expand_glob(context.state_dir / "patched-*")) remove_file(left);
    handlers.local.add(
        local::kCountStateCards, [this](const local::CardStateRequest& request, const LocalCall&) {
          return cards_with_state(request).map([](const JobFile& job) {
            return local::CardCount{static_cast<std::uint32_t>(job.cards.size()), job.cards};
          });
        });
    handlers.local.add(local::kSnapshotCard, [this](const auto& request, const LocalCall& call) {
      return serve("snapshot", request, call).and_then(decode<local::CaptureResponse>);
    });
    for (const auto& [method, action] :
         {std::pair(local::kRestoreCard, "restore"), {local::kSelfTestCard, "selftest"}}) {
      handlers.local.add(method, [this, verb = action](const auto& request, const LocalCall& call) {
        return serve(verb, request, call);
      });
    }
    return {};
  }

 private:
  // The job's file, with only the cards whose firmware has a state map.
  Result<JobFile> cards_with_state(const local::CardStateRequest& request) const {
    const JobFile job = TRY(context_->run_dir.read_job(request.job));
    // A step must not stop or overwrite the cards of one that runs beside it.
    Strings own = job.cards;
    if (request.step)
      own = context_->run_dir.read_step({request.job, *request.step})
                .value_or(StepFile{.cards = own})
                .cards;
    JobFile kept;
    for (std::size_t position = 0; position < job.cards.size(); ++position) {
      const CardImage held = image_on(job, position);
      if (held.image.empty() || !contains(own, job.cards[position]) ||
          !TRY(fpga::find_state_map(TRY(fpga::ImageFile::open(held.image)))))
        continue;
      kept.cards.push_back(job.cards[position]);
      kept.mixed.push_back(held);
    }
    return kept;
  }

  Result<Cabling> claim(const std::string& card) {
    const MutexLock lock(mutex_);
    const auto found = cablings_.find(card);
    if (found == cablings_.end()) {
      return fail("it has no JTAG cable; an administrator must add a [[card_state]] table");
    }
    if (busy_.insert(card).second) return found->second;
    return fail(ErrorKind::conflict, "another capture or restore is under way");
  }

  Result<Json> serve(const std::string& action, const local::CardStateRequest& request,
                     const LocalCall& call) {
    const JobId id = request.job;
    const std::uint32_t index = request.card;
    struct stat status{};
    if (action != "selftest" &&
        (::fstat(call.attachment.get(), &status) != 0 || !S_ISREG(status.st_mode))) {
      return fail(ErrorKind::invalid, "a snapshot must be a regular file");
    }
    const JobFile job = TRY(cards_with_state(request));
    if (index >= job.cards.size()) {
      return fail(ErrorKind::not_found, "job {} has {} with state on {}, counted from 0",
                  number(id), counted(job.cards.size(), "card"), context_->node);
    }
    const std::string& card = job.cards[index];
    const std::string subject = fmt::format("card {} of {}", card, context_->node);
    const Cabling cabling = TRY(about(subject, claim(card)));
    Result<Json> answer = run_helper({action, card, cabling.cable, cabling.profile,
                                      image_on(job, index).image, context_->state_dir, call.user},
                                     id, call.attachment, call.deadline);
    const MutexLock lock(mutex_);
    busy_.erase(card);
    return about(subject, std::move(answer));
  }

  Result<Json> run_helper(fpga::HelperRequest request, JobId id, const Fd& file,
                          Instant deadline) const {
    // The helper gives up first, and has time to start the clock again.
    request.timeout_ms = (time_left(deadline) * 9 / 10).count();
    // The card may be another user's moments after the lease.
    const auto lease_over = [&] {
      return !contains(context_->run_dir.read_job(id).value_or(JobFile()).cards, request.card);
    };
    const Path helper = Layout::of_this_program().private_file("davit-card-state");
    const auto finished = run_command(
        {.arguments = {helper, to_text(request)}, .input = file.get(), .abandoned = lease_over},
        deadline);
    remove_file(context_->state_dir / ("patched-" + request.card));
    if (!finished && lease_over()) return fail("the job has ended");
    return finished.and_then(helper_answer);
  }

  std::optional<DomainContext> context_;
  Mutex mutex_;
  Cablings cablings_ DAVIT_GUARDED_BY(mutex_);

  std::set<std::string> busy_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Domain> make_fpga_domain() { return std::make_unique<StateCapture>(); }

}  // namespace davit::agent
