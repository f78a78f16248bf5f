// Streams of ImageStreamIO, the shared memory of milk, cacao, MagAO-X and COSMIC.
#pragma once

#include "rtc/io/stream.h"

namespace davit::rtc {

// Where that library looks for the stream.
Path milk_file(const std::string& name);

// As it is received.
Result<FrameShape> milk_shape(const Path& path);
// The stream must exist. Its values, of any real type, are received as floats, and its cnt0 is the
// frame's number. A frame of one row also takes an image of as many values.
Result<std::unique_ptr<Receiver>> open_milk_receiver(const Path& path, FrameShape shape);
// Makes the stream if there is none. Its values are floats, or uint16 if they have two bytes.
Result<std::unique_ptr<Sender>> open_milk_sender(const Path& path, FrameShape shape);

}  // namespace davit::rtc
