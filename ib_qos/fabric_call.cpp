#include "ib_qos/fabric_call.h"

#include <fcntl.h>

#include "common/os/subprocess.h"

namespace davit::ib {

Result<Json> FabricProgram::call(std::string_view verb, const FabricOrder& order,
                                 Instant deadline) const {
  TRY(make_folder(host.state_dir, 0700));
  StagedFile file = TRY(StagedFile::create(host.state_dir, 0600));
  TRY(file.append(to_text({{"host", host}, {"order", order}})));
  const Fd reply = TRY(open_file(file.path(), O_RDONLY));

  Command full{command};
  full.arguments.insert(full.arguments.end(), {std::string(verb), file.path()});
  const Finished finished = TRY(about("davit-fabric", run_command(full, deadline)));
  if (finished.status != 0) {
    return fail(ErrorKind::unavailable, "davit-fabric ended with status {}{}{}", finished.status,
                finished.err.empty() ? "" : ": ", printable(trim(finished.err).substr(0, 500)));
  }
  Json answer = TRY(about("davit-fabric", parse_json_object(TRY(read_rest(reply)))));
  if (answer.contains("result")) return std::move(answer["result"]);
  return fail(
      Error{static_cast<ErrorKind>(answer.value("kind", 0)), answer.value("error", "no answer")});
}

Path journal_path(const Path& state_dir) { return state_dir / "change.json"; }

bool change_is_pending(const Path& state_dir) { return path_exists(journal_path(state_dir)); }

}  // namespace davit::ib
