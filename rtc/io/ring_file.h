#pragma once

#include "rtc/io/stream.h"

namespace davit::rtc {

// Whichever end comes first makes the file. Any other file is refused and left as it is.
Result<std::unique_ptr<Receiver>> open_ring_receiver(const Path& path, FrameShape shape,
                                                     Reader reader = Reader::cpu);
// Also refuses a ring that has a writer.
Result<std::unique_ptr<Sender>> open_ring_sender(const Path& path, FrameShape shape);

Result<FrameShape> ring_shape(const Path& path);

}  // namespace davit::rtc
