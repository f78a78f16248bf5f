// What fits.cpp and telemetry_file.cpp share of CFITSIO.
#pragma once

#include <fitsio.h>

#include "rtc/io/fits.h"

namespace davit::rtc {

inline fitsfile* raw(const FitsHandle& file) { return static_cast<fitsfile*>(file.get()); }

Result<> fits_status(int status, std::string_view action, const Path& path);
Result<FitsHandle> open_fits(const Path& path);
// Under the name PATH.part, until it is committed.
Result<FitsHandle> create_fits(const Path& path);
Result<> commit_fits(FitsHandle file, int status, const Path& path);

// These work on the current HDU and, as CFITSIO's own calls, do nothing after an error.
Extents image_extents(fitsfile* file, int& status);  // Empty if it is no image.
std::string text_keyword(fitsfile* file, const char* key);
void write_cards(fitsfile* file, const std::vector<FitsCard>& cards, int& status);
void append_image(fitsfile* file, const Extents& extents, std::span<const float> values,
                  int& status);

}  // namespace davit::rtc
