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

// Only the frame's size and its calibration.
Result<Sensor> read_pixel_files(const SensorFiles& files);
// Gives `sensor` its grid, from valid.fits.
Result<> read_mask(const SensorFiles& files, Sensor& sensor);
Result<Sensor> read_sensor(const SensorFiles& files);
// As valid.fits has it.
FitsArray mask_of(const Sensor& sensor);
// Where an image is not zero.
std::vector<int> places_in(const FitsArray& mask);
// Empty if there is no actuators.fits.
Result<FitsArray> read_actuator_map(const Path& folder);
Result<Mirror> read_mirror(const MirrorFiles& files, const FitsArray& map,
                           const Path& reconstructor, int slopes);

}  // namespace davit::rtc
