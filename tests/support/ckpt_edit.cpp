// ckpt-edit JOB_FOLDER [without-buffers]: what a user can do to a checkpoint of their own. It gives
// the newest the checksums of whatever its files now hold, and can first blank its cards' memory.

#include "ckpt/program/checkpoints.h"
#include "ckpt/program/model.h"
#include "ckpt/program/xocl.h"

namespace davit::ckpt::program {
namespace {

Result<> blank_card_memory(const Path& folder) {
  std::string bytes = TRY(read_file(folder / "buffers"));
  std::size_t at = 0;
  for (const Holder& holder : TRY(load<ProgramState>(folder / "program")).holders) {
    for (const CardFile& file : holder.files) {
      for (const Buffer& buffer : file.buffers) {
        if (buffer.user_address == 0 && (buffer.flags & xocl::kCardOnly) == 0) at += buffer.size;
        if ((buffer.flags & xocl::kCommand) != 0) continue;
        bytes.replace(at, buffer.size, buffer.size, '\0');
        at += buffer.size;
      }
    }
  }
  return at == bytes.size() ? replace_file(folder / "buffers", bytes)
                            : fail("the format has changed");
}

Result<> edit(const Strings& words) {
  const Checkpoints checkpoints(words.at(0));
  const Dataset newest = Prefix(words[0], "").summaries().at(0).dataset;
  if (words.size() > 1) TRY(blank_card_memory(checkpoints.files(newest)));
  return checkpoints.commit(newest);
}

}  // namespace
}  // namespace davit::ckpt::program

int main(int argc, char** argv) {
  const davit::Result<> done = davit::ckpt::program::edit({argv + 1, argv + argc});
  if (!done) std::puts(done.error().message.c_str());
  return done ? 0 : 1;
}
