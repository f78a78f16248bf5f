#include "common/sha256.h"

#include <fcntl.h>
#include <openssl/evp.h>

#include <array>
#include <new>

#include "common/text.h"

namespace davit {

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) != 1) {
    throw std::bad_alloc();
  }
}

void Sha256::add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Sha256::finish() {
  std::array<char, 32> digest{};
  EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return to_hex({digest.data(), digest.size()});
}

Result<std::string> digest_of_file(const Path& path) {
  const Fd fd = TRY(open_file(path, O_RDONLY));
  Sha256 hash;
  std::vector<char> buffer(1 << 16);
  while (true) {
    const std::string_view piece = TRY(about(path.native(), read_some(fd, buffer)));
    if (piece.empty()) return hash.finish();
    hash.add(piece);
  }
}

}  // namespace davit
