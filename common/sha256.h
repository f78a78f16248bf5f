#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/os/files.h"

struct evp_md_ctx_st;

namespace davit {

// Digests are 64 lowercase hex digits.
class Sha256 {
 public:
  Sha256();
  void add(std::string_view bytes);
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

Result<std::string> digest_of_file(const Path& path);

}  // namespace davit
