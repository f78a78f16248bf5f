#include "ckpt/scr/card_state.h"

#include <fcntl.h>

#include "ckpt/store/block_stream.h"

namespace davit::ckpt {

CardState::CardState(Transport& transport, const Strings& hosts, NodeAgent* agent)
    : transport_(transport),
      agent_(std::ranges::find(hosts, hosts[transport.self()]) - hosts.begin() == transport.self()
                 ? agent
                 : nullptr) {}

std::string CardState::name_of(int card) const {
  return fmt::format("{}/cards/rank.{}.card.{}", kOwnFolder, transport_.self(), card);
}

Result<> CardState::count() {
  const Result<int> cards = agent_ != nullptr ? agent_->cards_with_state() : 0;
  TRY(agree(transport_, about("cannot ask about the job's cards", outcome_of(cards))));
  cards_ = *cards;
  any_ = TRY(transport_.maximum(cards_)) > 0;
  return {};
}

Result<> CardState::save(const Path& root, std::set<std::string>& names) {
  const auto save_all = [&]() -> Result<> {
    for (int card = 0; card < cards_; ++card) {
      const Path path = root / name_of(card);
      TRY(make_user_folder(path.parent_path()));
      TRY(agent_->save_card(card, TRY(open_file(path, O_WRONLY | O_CREAT | O_TRUNC, 0600))));
      names.insert(name_of(card));
    }
    return {};
  };
  return agree(transport_, about("cannot save a card's state", save_all()));
}

Result<> CardState::restore(const Routes& routes) {
  const auto restore_all = [&]() -> Result<> {
    for (int card = 0; card <= cards_; ++card) {
      const auto path = routes.find({name_of(card)}, name_of(card));
      if (path.has_value() != (card < cards_)) {
        return fail(
            "the checkpoint has {} cards at rank {} than this run; ask for the same firmware, "
            "cards and ranks a node as before",
            path ? "more" : "fewer", transport_.self());
      }
      if (path) TRY(agent_->restore_card(card, TRY(open_file(*path, O_RDONLY))));
    }
    return {};
  };
  const Result<> restored = agree(transport_, restore_all());
  // Whatever the agent called it, it is no misuse of the API.
  return restored ? restored : fail("cannot restore a card's state: {}", restored.error().message);
}

}  // namespace davit::ckpt
