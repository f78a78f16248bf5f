// Sensors and the mirror, from their FITS files.
#pragma once

#include "rtc/io/fits.h"

namespace davit::rtc {

struct SensorFiles {
  Path folder;      // With dark, flat, background, valid and ref_slopes.
  Path weights;     // Optional.
  Sensor settings;  // Without arrays. A `size` of 0 makes the grid fill the frame.
};

struct MirrorFiles {
  Path folder;
  Path safe;  // Both are optional.
  Path dead;
  int actuators = 0;  // If 0, it is found from actuators.fits, or else from the reconstructor.
  Mirror settings;
};

Result<Sensor> read_sensor(const SensorFiles& files);
Result<Mirror> read_mirror(const MirrorFiles& files, const Path& reconstructor, int slopes);

}  // namespace davit::rtc
