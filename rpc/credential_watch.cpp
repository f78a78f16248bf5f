#include "rpc/credential_watch.h"

#include "rpc/pki.h"

namespace davit::rpc {

CredentialWatch::CredentialWatch(TlsFiles files, Credentials loaded, Listener on_change)
    : files_(std::move(files)), on_change_(std::move(on_change)), current_(std::move(loaded)) {}

void CredentialWatch::start(Duration interval) {
  thread_.start([this, interval] {
    look();
    return interval;
  });
}

bool CredentialWatch::look() {
  const MutexLock lock(looking_);
  const Result<> taken = take_up();
  const std::string complaint = taken ? "" : taken.error().message;
  if (!taken && complaint != complaint_) log::error("keeping the old credential: {}", complaint);
  complaint_ = complaint;
  return taken.has_value();
}

void CredentialWatch::measure(Metrics& metrics) const {
  auto& expiry = metrics.gauge("davit_certificate_expiry_timestamp_seconds", "Of the one in force");
  const auto add = [&](const char* name, const std::string& pem) {
    if (const auto end = expiry_of(pem)) {
      expiry.add(in_seconds(Duration(unix_ms(*end))), {{"certificate", name}});
    }
  };
  const Credentials credentials = current();
  add("credential", credentials.credential);
  add("ca", issuer_of(credentials.credential, credentials.ca).value_or(credentials.ca));
}

Result<> CredentialWatch::take_up() {
  const Credentials old = current_.get();
  if (TRY(read_file(files_.credential)) == old.credential && TRY(read_file(files_.ca)) == old.ca) {
    return {};
  }
  const Credentials fresh = TRY(load_credentials(files_, old.identity.role));
  if (fresh.identity.role == Role::agent && fresh.identity.name != old.identity.name) {
    return fail(R"({} is for "{}", but this node is "{}")", files_.credential.native(),
                fresh.identity.name, old.identity.name);
  }
  const WallTime expires = TRY(expiry_of(fresh.credential));
  current_.set(fresh);
  if (on_change_) on_change_(fresh);
  log::info("now using the credential that expires {}", format_time(expires));
  return {};
}

}  // namespace davit::rpc
