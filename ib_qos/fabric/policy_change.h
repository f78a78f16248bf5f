// One change of qos-policy.conf, which can be made, undone, and kept over a kill.
#pragma once

#include "ib_qos/fabric/opensm.h"
#include "ib_qos/site/site_files.h"

namespace davit::ib {

struct PolicyChange {
  std::string file;  // Empty if nothing changes.
  std::string before;
  std::string after;

  // To the policy that has Davit's rules for `storage`.
  static Result<PolicyChange> plan(const SiteFiles& files, const Subnet& subnet,
                                   const Storage& storage);
  // The texts are files of their own, since they need not be UTF-8.
  Result<> save(const Path& state_dir) const;
  static Result<PolicyChange> load(const Path& state_dir, const std::string& file);

  // Whether the file has neither text.
  bool was_edited() const;
  Result<> make() const { return write(after); }
  Result<> undo() const { return write(before); }

 private:
  Result<> write(const std::string& text) const;
};

}  // namespace davit::ib
