// Shows a process only its own cards, so that XRT numbers them from 0.
//
// XRT finds cards through the links in its driver's folder in sysfs, which is covered here with a
// folder that has fewer. /dev stays as it is, with the site's GPUs and with the files that a reset
// makes anew. This hides cards and does not protect them; confinement.h does that.
#pragma once

#include "common/os/files.h"
#include "common/text.h"

namespace davit {

// The PCI addresses of the cards that XRT would find.
Strings cards_in_view();

// For root. The calling process will find the cards that `fill_card_view` puts in `folder`, before
// or after this call.
Result<> enter_card_view(const Path& folder);
Result<> fill_card_view(const Path& folder, const Strings& hidden);

// For a process with one thread. Unless it is root's, this takes a user namespace.
Result<> hide_cards_from_self(const Strings& hidden);

}  // namespace davit
